#include "analyzers/machine/clue_words.h"

#include <fmt/core.h>

#include <algorithm>

#include "analyzers/libraries/xids.h"
#include "analyzers/model/words.h"

namespace ddpdiag {
namespace {

std::string on_host(const Clue& clue) { return clue.host.empty() ? "" : " on " + clue.host; }

// A saved file is untrusted, and may hold any number.
std::uint64_t whole(double value) {
  return value > 0 ? static_cast<std::uint64_t>(std::min(value, 1e15)) : 0;
}

std::string gpu_name(const Clue& clue) {
  const std::string& address = clue.reading.part;
  if (!clue.is_exact) return (address.empty() ? "a GPU" : "GPU " + address) + on_host(clue);
  const std::string owner =
      clue.ranks.size() == 1 ? clue.ranks.text() + "'s GPU" : "the GPU of " + clue.ranks.text();
  return address.empty() ? owner + on_host(clue)
                         : fmt::format("{} ({}{})", owner, address, on_host(clue));
}

std::string with_meaning(std::string_view meaning) {
  return meaning.empty() ? "" : fmt::format(": {}", meaning);
}

std::string gpu_clause(const Clue& clue) {
  const auto& [sign, part, value, detail, pids, timing, time, source] = clue.reading;
  const std::string gpu = gpu_name(clue);
  switch (sign) {
    case Sign::gpu_lost:
      return gpu + " is lost: the driver cannot reach it";
    case Sign::gpu_silent:
      return fmt::format("{} has not answered for {}",
                         part.empty() ? "the GPU driver" + on_host(clue) : gpu,
                         duration_text(value));
    case Sign::gpu_needs_reset:
      return gpu + " needs a reset" + with_meaning(detail);
    case Sign::memory_errors:
      return fmt::format("{} had {} that ECC could not correct", gpu,
                         counted(whole(value), "memory error"));
    case Sign::nvlink_errors:
      return fmt::format("{} corrected {} while the job ran", gpu,
                         counted(whole(value), "NVLink error"));
    case Sign::nvlink_failures:
      return fmt::format("{} lost an NVLink {} while the job ran", gpu,
                         counted(whole(value), "time"));
    case Sign::clock_held:
      return fmt::format("{} is held at {} of its clock by {}", gpu, percent_text(value), detail);
    default:
      return fmt::format("{} had Xid {}{}", gpu, whole(value),
                         with_meaning(meaning_of_xid(clue.reading).text));
  }
}

std::string port_clause(const Clue& clue) {
  const Reading& reading = clue.reading;
  std::string port =
      (reading.part.empty() ? "a network port" : "the port " + reading.part) + on_host(clue);
  if (clue.is_exact)
    port += fmt::format(", which {} {},", clue.ranks.text(), clue.ranks.verb("uses", "use"));
  if (reading.sign == Sign::port_down) return port + (clue.is_exact ? " is down" : " went down");
  if (reading.sign == Sign::port_flapped)
    return fmt::format("{} went down {} and came back", port,
                       counted(whole(reading.value), "time"));
  return fmt::format("{} counted {} while the job ran", port,
                     counted(whole(reading.value), "error"));
}

std::string load_clause(const Clue& clue) {
  const Reading& reading = clue.reading;
  const std::string share = percent_text(reading.value);
  const std::string group = fmt::format("the cgroup of {}{}", clue.ranks.text(), on_host(clue));
  if (reading.sign == Sign::cpu_throttled)
    return fmt::format("{} is held to {}, and was throttled in {} of its periods", group,
                       reading.detail, share);
  return fmt::format("all work in {} waits for {} {} of the time",
                     reading.part.empty() ? "the host " + clue.host : group,
                     reading.sign == Sign::memory_pressure ? "memory" : "I/O", share);
}

std::string size_text(double bytes) {
  constexpr double mib = 1 << 20;
  if (bytes < mib) return fmt::format("{:.0f} KiB", bytes / 1024);
  return bytes < 10 * 1024 * mib ? fmt::format("{:.0f} MiB", bytes / mib)
                                 : fmt::format("{:.0f} GiB", bytes / mib / 1024);
}

std::string storage_clause(const Clue& clue) {
  const auto& [sign, part, value, type, pids, timing, time, source] = clue.reading;
  const std::string where =
      (type.empty() ? part : fmt::format("{} ({})", part, type)) + on_host(clue);
  switch (sign) {
    case Sign::disk_full:
      return fmt::format("{} is full, at {}", where, size_text(value));
    case Sign::mount_silent:
      return fmt::format("the {} {} does not answer",
                         !source.empty() ? "file server"
                         : type.empty()  ? "file system of"
                                         : "mount",
                         where);
    case Sign::disk_errors:
      return fmt::format("the disk {} had I/O errors", where);
    default:
      return fmt::format("a thread of {} has been in disk sleep for {}{}", clue.ranks.text(),
                         duration_text(value), part.empty() ? "" : ", waiting for " + where);
  }
}

std::string host_clause(const Clue& clue) {
  const Reading& reading = clue.reading;
  if (reading.sign == Sign::host_failed)
    return fmt::format("Slurm says that {} failed", clue.host.empty() ? "a host" : clue.host);
  return fmt::format("the NVSwitch {}{} had the fatal SXid {}{}", reading.part, on_host(clue),
                     whole(reading.value), with_meaning(meaning_of_sxid(reading)));
}

}  // namespace

std::string sentence_of(const Clue& clue) {
  switch (part_of(clue.reading.sign)) {
    case Part::gpu:
      return gpu_clause(clue) + '.';
    case Part::port:
      return port_clause(clue) + '.';
    case Part::load:
      return load_clause(clue) + '.';
    case Part::storage:
      return storage_clause(clue) + '.';
    default:
      return host_clause(clue) + '.';
  }
}

std::string source_of(const Clue& clue) {
  const Reading& reading = clue.reading;
  const bool has_line =
      !reading.detail.empty() && (reading.sign == Sign::xid || reading.sign == Sign::switch_error ||
                                  reading.sign == Sign::gpu_lost);
  std::string text;
  if (has_line) {
    text = fmt::format("From {}: {}", reading.source.empty() ? "the kernel's log" : reading.source,
                       reading.detail);
    if (!text.ends_with('.')) text += '.';
  } else if (!reading.source.empty()) {
    text = fmt::format("That is from {}.", reading.source);
  }
  const auto add = [&](std::string_view sentence) {
    (text += text.empty() ? "" : " ") += sentence;
  };
  if (clue.ranks.empty()) return text;
  if (reading.timing == Timing::unknown &&
      (!reading.source.empty() || reading.sign == Sign::memory_errors))
    add("Nothing shows whether it is older than the job.");
  if (!clue.is_exact && !reading.part.empty() && part_of(reading.sign) == Part::gpu)
    add("Nothing shows which rank used that GPU.");
  return text;
}

std::string fix_of(const Clue& clue) {
  const std::string host = clue.host.empty() ? "that host" : clue.host;
  const Reading& reading = clue.reading;
  switch (reading.sign) {
    case Sign::clock_held:
      return fmt::format(
          "have that GPU's cooling, power and clock settings checked, or run without {}.", host);
    case Sign::cpu_throttled:
      return "raise that cgroup's CPU limit to its peers', or use fewer threads and loader workers "
             "there.";
    case Sign::memory_pressure:
    case Sign::io_pressure:
      return fmt::format("look at what else uses the {} of {}.",
                         reading.sign == Sign::io_pressure ? "disks" : "memory", host);
    case Sign::disk_full:
      return fmt::format("free or add space in {} on {}, or write elsewhere.", reading.part, host);
    case Sign::mount_silent:
    case Sign::disk_sleep:
      return fmt::format(
          "check the server, daemon or disk behind {}, and `dmesg` on {}. Start the job again once "
          "it answers.",
          reading.part, host);
    default:
      break;
  }
  if (part_of(reading.sign) == Part::port)
    return fmt::format(
        "have that port, its cable and its switch checked, and run without {} meanwhile.", host);
  const bool is_gpu = part_of(reading.sign) == Part::gpu || reading.sign == Sign::switch_error;
  return fmt::format("start the job again without {}, and have it checked{}.", host,
                     is_gpu ? ": `nvidia-bug-report.sh` there gathers what its owner needs" : "");
}

bool is_of_file_server(const Reading& reading) {
  return part_of(reading.sign) == Part::storage &&
         holds_any(reading.detail,
                   {"nfs", "lustre", "cifs", "smb", "ceph", "gpfs", "beegfs", "weka", "gluster"});
}

}  // namespace ddpdiag
