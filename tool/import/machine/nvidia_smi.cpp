#include "tool/import/machine/nvidia_smi.h"

#include <cstring>
#include <map>

#include "analyzers/libraries/cuda.h"
#include "tool/import/machine/line_times.h"
#include "tool/import/scan.h"

namespace ddpdiag {
namespace {

constexpr std::size_t max_query_size = 1 << 20;
constexpr std::size_t max_queried_gpus = 64;
constexpr std::size_t max_heading_depth = 8;
constexpr std::size_t max_listed_pids = 256;

// One GPU's part of the output.
struct QueriedGpu {
  std::string address;
  std::map<std::string, std::string_view, std::less<>> values;  // By "Clocks/SM".
  std::vector<int> pids;

  [[nodiscard]] std::string_view text(std::string_view key) const {
    const auto found = values.find(key);
    return found == values.end() ? "" : found->second;
  }
  [[nodiscard]] double number(std::string_view key) const {
    return static_cast<double>(logged_number(text(key)).value_or(0));
  }
  [[nodiscard]] bool says(std::string_view words) const {
    return std::ranges::any_of(values, [&](const auto& one) { return holds(one.second, words); });
  }
};

std::vector<QueriedGpu> queried_gpus(std::string_view text) {
  std::vector<QueriedGpu> gpus;
  std::vector<std::pair<std::size_t, std::string_view>> headings;  // With their indentation.
  bool is_inside = false;
  for (; !text.empty(); text = after(text, "\n")) {
    const std::string_view line = up_to_any(text, "\n");
    const std::size_t indent = line.find_first_not_of(" \t\r");
    if (indent == 0) {
      std::string address = line.starts_with("GPU ") ? leading_pci_address(line.substr(4)) : "";
      is_inside = !address.empty() && gpus.size() < max_queried_gpus;
      if (is_inside) gpus.push_back({std::move(address)});
    }
    if (indent == 0 || indent == npos || !is_inside) continue;
    while (!headings.empty() && headings.back().first >= indent) headings.pop_back();
    const std::string_view name = trimmed(line.substr(0, std::min(line.find(" : "), max_host)));
    const std::string_view value = trimmed(after(line, " : "));
    std::string key;
    for (const auto& [depth, heading] : headings) key.append(heading).push_back('/');
    gpus.back().values.emplace(key.append(name), value);
    if (name == "Process ID" && gpus.back().pids.size() < max_listed_pids)
      gpus.back().pids.push_back(leading_int(value));
    if (headings.size() < max_heading_depth) headings.emplace_back(indent, name);
  }
  return gpus;
}

std::string_view clock_limit_of(const QueriedGpu& gpu) {
  constexpr std::pair<std::string_view, std::string_view> limits[] = {
      {"Thermal Slowdown", clock_limit::heat},
      {"Power Brake Slowdown", clock_limit::power_brake},
      {"HW Slowdown", clock_limit::hardware},
      {"SW Power Cap", clock_limit::power_cap},
      {"Applications Clocks Setting", clock_limit::setting}};
  for (const auto& [name, limit] : limits) {
    for (const auto& [key, value] : gpu.values) {
      if (value == "Active" && key.ends_with(name)) return limit;
    }
  }
  return {};
}

// Volatile counts start anew with the driver. Aggregate ones cover the GPU's whole life.
double uncorrected_errors(const QueriedGpu& gpu) {
  double count = gpu.number("ECC Errors/Volatile/Double Bit/Total");
  for (const auto& [key, value] : gpu.values) {
    if (key.starts_with("ECC Errors/Volatile/") && holds(key, "Uncorrectable"))
      count += gpu.number(key);
  }
  return count;
}

std::optional<std::string> reason_for_reset(const QueriedGpu& gpu) {
  if (gpu.text("Remapped Rows/Remapping Failure Occurred") == "Yes")
    return std::string{failed_remapping};
  const bool is_asked_for = holds_any(gpu.text("GPU Recovery Action"), {"Reset", "Reboot"}) ||
                            gpu.text("GPU Reset Status/Reset Required") == "Yes" ||
                            gpu.says("GPU requires reset");
  return is_asked_for ? std::optional<std::string>{""} : std::nullopt;
}

std::vector<Reading> readings_of_query(const QueriedGpu& gpu) {
  std::vector<Reading> found;
  if (gpu.says("GPU is lost")) found.push_back({Sign::gpu_lost, gpu.address});
  if (const double count = uncorrected_errors(gpu); count > 0)
    found.push_back({Sign::memory_errors, gpu.address, count});
  if (const auto reason = reason_for_reset(gpu))
    found.push_back({Sign::gpu_needs_reset, gpu.address, 0, *reason});
  const bool is_idle = gpu.text("Clocks Event Reasons/Idle") == "Active" ||
                       gpu.text("Clocks Throttle Reasons/Idle") == "Active";
  if (auto held = held_clock(gpu.address, gpu.number("Clocks/SM"), gpu.number("Max Clocks/SM"),
                             is_idle ? "" : clock_limit_of(gpu)))
    found.push_back(std::move(*held));
  for (const std::string_view key : {"Utilization/GPU", "Utilization/Gpu"}) {
    if (gpu.text(key).ends_with('%') && !gpu.pids.empty())
      found.push_back({Sign::gpu_use, gpu.address, gpu.number(key) / 100});
  }
  for (Reading& reading : found) reading.pids = gpu.pids;
  return found;
}

// "Unable to determine the device handle for GPU3: 0000:3B:00.0: Unknown Error", also without the
// index, or the space before the address.
void add_lost_gpus(std::vector<Reading>& readings, std::string_view text) {
  constexpr std::string_view marker = "Unable to determine the device handle for GPU";
  for (text = after(text, marker); !text.empty() && readings.size() < 8 * max_queried_gpus;
       text = after(text, marker)) {
    const std::string_view line = trimmed(up_to_any(text, "\n"));
    std::string address = leading_pci_address(line);
    if (address.empty()) address = leading_pci_address(after(line, ": "));
    if (holds_any(line, {"GPU is lost", "Unknown Error"}))
      readings.push_back({Sign::gpu_lost, std::move(address)});
  }
}

}  // namespace

std::optional<GpuQuery> read_nvidia_smi(std::string_view text) {
  constexpr std::string_view title = "=NVSMI LOG=";
  std::string_view last;
  for (std::string_view rest = text;
       const void* at = memmem(rest.data(), rest.size(), title.data(), title.size());) {
    rest.remove_prefix(static_cast<const char*>(at) - rest.data() + title.size());
    last = rest.substr(0, max_query_size);
  }
  GpuQuery query{.date = date_in(after(last, "\nTimestamp"))};
  // It may print this and nothing else.
  add_lost_gpus(query.readings, last.empty() ? text.substr(0, max_query_size / 16) : last);
  if (last.empty() && query.readings.empty()) return std::nullopt;
  for (const QueriedGpu& gpu : queried_gpus(last))
    std::ranges::move(readings_of_query(gpu), std::back_inserter(query.readings));
  return query;
}

}  // namespace ddpdiag
