#include "analyzers/libraries/kernel_messages.h"

#include <charconv>

#include "analyzers/libraries/cuda.h"
#include "analyzers/model/words.h"

namespace ddpdiag {
namespace {

constexpr std::size_t max_kernel_quote = 200;
constexpr std::size_t max_part_name = 64;

std::string_view past(std::string_view text, std::string_view marker) {
  const std::size_t at = text.find(marker);
  return at == text.npos ? std::string_view{} : text.substr(at + marker.size());
}

int number_past(std::string_view text, std::string_view marker) {
  text = past(text, marker);
  int number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

std::string name_past(std::string_view text, std::string_view marker) {
  text = past(text, marker);
  return std::string{text.substr(0, std::min(text.find_first_of(" ,"), max_part_name))};
}

// "Xid (PCI:0000:3b:00): 79, pid=4242, name=python, ...". Old drivers leave "PCI:" out.
std::optional<Reading> numbered_error(Sign sign, std::string_view message) {
  std::string_view address = past(message, "(");
  if (address.starts_with("PCI:")) address.remove_prefix(4);
  Reading reading{sign, leading_pci_address(address),
                  static_cast<double>(number_past(message, "): ")),
                  std::string{message.substr(0, max_kernel_quote)}};
  if (reading.part.empty() || reading.value <= 0) return std::nullopt;
  if (const int pid = number_past(message, "pid="); pid > 0) reading.pids = {pid};
  return reading;
}

// "mlx5_core 0000:5c:00.0 eth2: Link down", "e1000e: eth0 NIC Link is Down".
std::optional<HostMessage> link_message(std::string_view line) {
  const bool is_up = holds_any(line, {": Link up", " Link is Up"});
  if (!is_up && !holds_any(line, {": Link down", " Link is Down"})) return std::nullopt;
  std::string_view name = line.substr(0, std::min(line.find(" NIC Link "), line.find(" Link ")));
  if (name.ends_with(':')) name.remove_suffix(1);
  name = name.substr(name.rfind(' ') + 1, max_part_name);
  // PCIe's hot-plug driver speaks of its slots in the same words.
  if (name.empty() || holds(line, "pciehp")) return std::nullopt;
  return HostMessage{{Sign::port_down, std::string{name}}, is_up};
}

}  // namespace

std::optional<Reading> read_gpu_message(std::string_view line) {
  if (const std::size_t at = line.find("SXid ("); at != line.npos) {
    return holds(line, ", Fatal") ? numbered_error(Sign::switch_error, line.substr(at))
                                  : std::nullopt;
  }
  const std::string_view message = past(line, "NVRM: ");
  if (message.starts_with("Xid (")) return numbered_error(Sign::xid, message);
  if (!holds(message, "fallen off the bus")) return std::nullopt;
  return Reading{Sign::gpu_lost, leading_pci_address(past(message, "GPU ")), 0,
                 std::string{message.substr(0, max_kernel_quote)}};
}

std::optional<HostMessage> read_host_message(std::string_view line) {
  if (std::string server = name_past(line, "nfs: server "); !server.empty())
    return HostMessage{{Sign::mount_silent, std::move(server), 0, "nfs"}, line.ends_with(" OK")};
  for (const std::string_view marker : {"I/O error, dev ", "medium error, dev "}) {
    std::string disk = name_past(line, marker);
    // Probing these gives errors on healthy hosts.
    if (disk.empty() || disk.starts_with("loop") || disk.starts_with("sr") ||
        disk.starts_with("fd"))
      continue;
    return HostMessage{{Sign::disk_errors, std::move(disk)}};
  }
  return link_message(line);
}

}  // namespace ddpdiag
