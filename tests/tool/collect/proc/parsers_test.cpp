#include <doctest/doctest.h>

#include "tests/support/child.h"
#include "tool/collect/history.h"
#include "tool/collect/masters.h"
#include "tool/collect/proc/kernel_log.h"
#include "tool/collect/proc/sleep_point.h"

using namespace ddpdiag;
using ddpdiag::testing::WorkFolder;

TEST_CASE("a process's name cannot shift the fields of its stat file") {
  const TaskStat stat =
      parse_task_stat("42 (a) R (b) T 7 42 9 0 -1 4194368 0 0 0 0 100 50 0 0 20 0 3 0 555 0")
          .value_or(TaskStat{});
  CHECK(stat.name == "a) R (b");
  CHECK(stat.state == RunState::stopped);
  CHECK(stat.parent_pid == 7);
  CHECK(stat.forked);
  CHECK(stat.start_ticks == 555);
  for (const char* bad : {"", ")(", "1 (a) S 1"}) CHECK_FALSE(parse_task_stat(bad).has_value());
}

TEST_CASE("sockets are read with their queues, and mapped addresses as IPv4") {
  const TcpTable table = parse_tcp_table(
      "sl local rem st queues tr retr uid timeout inode\n"
      "0: 0100007F:733C 00000000:0000 0A 00000000:00000005 0 0 0 0 11\n"
      "1: 0000000000000000FFFF00000100000A:0050 00000000000000000000000001000000:0051 01 "
      "00000100:00000002 0 0 0 0 12\n"
      "2: 0100007F:0001 0200000A:733C 02 00000001:00000000 0 0 0 0 13\n"
      "3: 0100007F:0001 0100007F:0002 06 00000000:00000000 0 0 0 0 0\n");
  REQUIRE(table.size() == 3);
  CHECK(table.at(11).listening);
  CHECK(table.at(11).local_port == 29500);
  CHECK(table.at(11).unread_bytes == 0);
  CHECK(table.at(12).local_address == "10.0.0.1");
  CHECK(table.at(12).peer_address == "::1");
  CHECK(table.at(12).unsent_bytes == 256);
  CHECK(table.at(12).unread_bytes == 2);
  CHECK(table.at(13).connecting);
}

TEST_CASE("a thread that is blocked outside a system call still shows two registers") {
  CHECK(parse_sleep_point("-1 0x10 0x20\n") ==
        SleepPoint{.stack_pointer = 0x10, .program_counter = 0x20});
  CHECK_FALSE(parse_sleep_point("running\n").has_value());
}

TEST_CASE("control groups are found below their mounts, also in a container") {
  const Cgroups found =
      locate_cgroups("4:cpu,memory:/docker/abc/job\n0::/user.slice\n",
                     "40 36 0:36 /docker/abc /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
                     "46 36 0:42 / /sys/fs/cgroup/unified rw shared:4 - cgroup2 cgroup2 rw\n");
  CHECK(found.memory == "/sys/fs/cgroup/memory/job");
  CHECK(found.unified == "/sys/fs/cgroup/unified/user.slice");
  CHECK(found.freezer.empty());
}

TEST_CASE("OOM kills are counted from the look before, and outlast their group") {
  const WorkFolder group;
  Cgroups cgroups;
  SUBCASE("version 1") { cgroups.memory = group.path(); }
  SUBCASE("version 2") { cgroups.unified = group.path(); }
  const std::string file = cgroups.memory.empty() ? "memory.events" : "memory.oom_control";
  OomCounters counters;
  group.write(file, "oom_kill_disable 0\noom_kill 4\n");
  CHECK(counters.before(cgroups) == 4);

  group.write(file, "oom_kill_disable 0\noom_kill 5\n");
  counters.advance();
  CHECK(counters.now(cgroups) - counters.before(cgroups) == 1);

  std::filesystem::remove(group / file);
  counters.advance();
  CHECK(counters.now(cgroups) == 5);
}

TEST_CASE("a frozen group of either version is recognised") {
  const WorkFolder group;
  group.write("freezer.state", "FROZEN\n");
  group.write("cgroup.events", "populated 1\nfrozen 0\n");
  CHECK(is_frozen({.freezer = group.path()}));
  CHECK_FALSE(is_frozen({.unified = group.path()}));
  group.write("cgroup.events", "populated 1\nfrozen 1\n");
  CHECK(is_frozen({.unified = group.path()}));
}

TEST_CASE("of the kernel's log only its own lines about OOM kills and Xids are kept") {
  const KernelMessage kill =
      parse_kernel_record("3,9,2500000,-;Out of memory: Killed process 7 (python)\n KEY=1\n")
          .value_or(KernelMessage{});
  CHECK(kill.text == "Out of memory: Killed process 7 (python)");
  CHECK(kill.time == doctest::Approx(2.5));
  CHECK(parse_kernel_record("4,9,1,-;NVRM: Xid (PCI:0000:3b:00): 79\n").has_value());
  CHECK_FALSE(parse_kernel_record("6,9,1,-;eth0: link up\n").has_value());
  CHECK_FALSE(parse_kernel_record("12,9,1,-;NVRM: Xid written by a user\n").has_value());
}

TEST_CASE("a hosts file gives every address of a name") {
  CHECK(addresses_in_hosts_file("127.0.1.1 a node1\n# 1.1.1.1 node1\n::1\tnode1 # b\n", "node1") ==
        std::vector<std::string>{"127.0.1.1", "::1"});
}
