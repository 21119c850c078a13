#include "tool/cluster/peers/exchange.h"

#include <doctest/doctest.h>
#include <sys/stat.h>

#include <filesystem>

#include "tool/bundle/duplicates.h"

namespace ddpdiag {
namespace {

struct Folder {
  Folder() { REQUIRE(mkdtemp(path.data()) != nullptr); }
  ~Folder() { std::filesystem::remove_all(path); }
  std::string path = std::filesystem::temp_directory_path() / "exchange-XXXXXX";
};

auto snapshot_of(const char* host) {
  return [host](auto...) { return Snapshot{host}; };
}

TEST_CASE_FIXTURE(Folder, "one instance asks at a time, and a notice reaches only those it names") {
  const auto early = Exchange::join(path);
  const auto asker = Exchange::join(path);
  const auto late = Exchange::join(path);
  const auto answers = asker
                           ->ask(false,
                                 [&] {
                                   CHECK(!late->ask(false, [] { return true; }));
                                   early->check_mail(snapshot_of("early"));
                                   late->check_mail(snapshot_of("late"));
                                   return false;
                                 })
                           .value_or(PeerSnapshots{});

  REQUIRE(answers.snapshots.size() == 2);
  asker->notify({{answers.senders[answers.snapshots[0].host == "late" ? 0 : 1], {7, 8}}},
                Exchange::Notice::kill, std::vector{Snapshot{"hung"}});
  CHECK(early->check_mail(snapshot_of("")).notice == Exchange::Notice::none);
  const Exchange::Mail mail = late->check_mail(snapshot_of(""));
  CHECK(mail.notice == Exchange::Notice::kill);
  CHECK(mail.pids_to_kill == std::vector{7, 8});
  CHECK(late->take_ended_hangs().at(0).at(0).host == "hung");
  CHECK(early->claim("hang"));
  CHECK(!late->claim("hang"));
  CHECK(late->check_mail(snapshot_of("")).notice == Exchange::Notice::none);
}

TEST_CASE_FIXTURE(Folder,
                  "the last to leave gets the others' snapshots, and none of an earlier run") {
  const auto killed = Exchange::join(path);
  const auto earlier = Exchange::join(path);
  killed->note_under_way();
  CHECK(!earlier->leave(snapshot_of("earlier")));

  const auto first = Exchange::join(path);
  const auto second = Exchange::join(path);
  first->note_under_way();
  CHECK(!first->leave(snapshot_of("first")));
  const PeerSnapshots others = second->leave(snapshot_of("second")).value_or(PeerSnapshots{});

  REQUIRE(others.snapshots.size() == 1);
  CHECK(others.snapshots[0].host == "first");
}

TEST_CASE_FIXTURE(Folder, "an instance that started first is known to be of this run at once") {
  SharedFolder shared{path};
  const PeerRegistry leftover{shared};
  PeerRegistry first{shared};
  PeerRegistry second{shared};
  first.greet_newcomers();
  PeerRegistry third{shared};
  const auto current_for = [](PeerRegistry& registry) {
    std::set<std::string> names;
    for (const Peer& peer : registry.peers()) {
      if (peer.is_current) names.insert(peer.name);
    }
    return names;
  };
  CHECK(current_for(second) == std::set{first.own_name(), third.own_name()});
  CHECK(current_for(third).empty());

  first.greet_newcomers();
  second.greet_newcomers();
  CHECK(current_for(third) == std::set{first.own_name(), second.own_name()});

  SUBCASE("greetings neither pile up nor call for more") {
    const auto files = shared.list("runs");
    for (PeerRegistry* registry : {&first, &second, &third}) registry->greet_newcomers();
    CHECK(files.size() == 4);
    CHECK(shared.list("runs") == files);
  }
}

TEST_CASE_FIXTURE(Folder,
                  "a shared folder that others could write to, or that is a link, is not used") {
  const std::string shared = path + "/.ddpdiag";
  std::filesystem::create_directory_symlink(path, shared);
  CHECK(Exchange::join(path) == nullptr);
  std::filesystem::remove(shared);
  std::filesystem::create_directory(shared);
  chmod(shared.c_str(), 0777);
  CHECK(Exchange::join(path) == nullptr);
}

TEST_CASE("of two copies of a process, the one with a ring is kept") {
  const Process bystander{.pid = 7, .started_at = 10};
  Process recorded = bystander;
  recorded.trace.source = TraceSource::shim;
  std::vector<Snapshot> snapshots{{.host = "a", .processes = {bystander}},
                                  {.host = "a", .processes = {recorded}},
                                  {.host = "b", .processes = {bystander}}};
  drop_duplicates(snapshots);

  CHECK(snapshots[0].processes.empty());
  CHECK(snapshots[1].processes.size() == 1);
  CHECK(snapshots[2].processes.size() == 1);
}

TEST_CASE("two containers with one host name and equal pids keep their ranks") {
  const auto container_of_rank = [](const char* rank) {
    const Process launcher{.pid = 1, .started_at = 5};
    const Process trainer{.pid = 9, .started_at = 6, .environment = {{"RANK", rank}}};
    return Snapshot{.host = "a", .processes = {launcher, trainer}};
  };
  std::vector<Snapshot> snapshots{container_of_rank("0"), container_of_rank("1"),
                                  container_of_rank("0")};
  drop_duplicates(snapshots);

  CHECK(snapshots[1].processes.size() == 2);
  CHECK(snapshots[2].processes.empty());
}

}  // namespace
}  // namespace ddpdiag
