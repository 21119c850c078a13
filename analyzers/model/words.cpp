#include "analyzers/model/words.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace ddpdiag {
namespace {

template <typename Enum, std::size_t Size>
std::string_view look_up(const std::array<const char*, Size>& names, Enum value) {
  const auto index = static_cast<std::size_t>(value);
  return index < Size ? names[index] : "unknown";
}

}  // namespace

std::string_view name_of(Verdict verdict) {
  return look_up(std::array{"unknown", "healthy", "stalled", "deadlock", "failed"}, verdict);
}

std::string_view name_of(Cause cause) { return cause_names.at(static_cast<std::size_t>(cause)); }

std::string_view name_of(FaultOrigin origin) {
  return look_up(std::array{"unknown", "program", "machine", "outside"}, origin);
}

std::string_view name_of(SlowCause cause) {
  return look_up(std::array{"slow-rank", "uneven-work", "input-bound"}, cause);
}

std::string_view name_of(OpKind kind) {
  constexpr std::array names{"unknown",    "all_reduce", "broadcast",         "reduce",
                             "all_gather", "gather",     "scatter",           "reduce_scatter",
                             "all_to_all", "barrier",    "monitored_barrier", "send",
                             "recv"};
  return look_up(names, kind);
}

std::string_view name_of(Reduction reduction) {
  constexpr std::array names{"sum",  "avg", "product", "min",       "max",
                             "band", "bor", "bxor",    "premul_sum"};
  return look_up(names, reduction);
}

std::string name_of(DataType type) {
  switch (type) {
    case DataType::unknown:
      return "unknown";
    case DataType::uint8:
      return "uint8";
    case DataType::int8:
      return "int8";
    case DataType::int16:
      return "int16";
    case DataType::int32:
      return "int32";
    case DataType::int64:
      return "int64";
    case DataType::float16:
      return "float16";
    case DataType::float32:
      return "float32";
    case DataType::float64:
      return "float64";
    case DataType::complex64:
      return "complex64";
    case DataType::complex128:
      return "complex128";
    case DataType::boolean:
      return "bool";
    case DataType::bfloat16:
      return "bfloat16";
    case DataType::float8_e5m2:
      return "float8_e5m2";
    case DataType::float8_e4m3fn:
      return "float8_e4m3fn";
    case DataType::uint32:
      return "uint32";
    case DataType::uint64:
      return "uint64";
  }
  return fmt::format("ScalarType({})", static_cast<int>(type));
}

std::string name_of(const Communicator& communicator) {
  constexpr std::string_view mesh = "mesh_";
  const std::string& description = communicator.description;
  if (description.starts_with(mesh) && description != "mesh_default")
    return "mesh dimension " + description.substr(mesh.size());
  const bool is_telling = !description.empty() && description != "undefined" &&
                          !communicator.is_world &&
                          description.find(":split:") == std::string::npos;
  return fmt::format("group {}{}", communicator.name, is_telling ? " '" + description + "'" : "");
}

std::string capitalised(std::string text) {
  if (!text.empty() && text[0] >= 'a' && text[0] <= 'z')
    text[0] = static_cast<char>(text[0] - 'a' + 'A');
  return text;
}

std::string signal_name(int signal) {
  // Linux's numbers on x86-64 and aarch64, whichever machine reads the report.
  constexpr std::array names{"",     "HUP",  "INT",    "QUIT", "ILL",  "TRAP", "ABRT",
                             "BUS",  "FPE",  "KILL",   "USR1", "SEGV", "USR2", "PIPE",
                             "ALRM", "TERM", "STKFLT", "CHLD", "CONT", "STOP", "TSTP",
                             "TTIN", "TTOU", "URG",    "XCPU", "XFSZ"};
  if (signal < 1 || signal >= std::ssize(names)) return fmt::format("signal {}", signal);
  return fmt::format("SIG{}", names[signal]);
}

std::string with_commas(std::uint64_t number) {
  std::string digits = std::to_string(number);
  for (auto place = std::ssize(digits) - 3; place > 0; place -= 3) digits.insert(place, ",");
  return digits;
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", with_commas(count), noun, count == 1 ? "" : "s");
}

std::string listed(std::span<const std::string> names) {
  constexpr std::size_t most = 4;
  const std::size_t head = std::min(names.size(), most) - (names.size() > 1 ? 1 : 0);
  std::string text;
  for (const std::string& name : names.first(head)) text += (text.empty() ? "" : ", ") + name;
  if (names.size() > most)
    return fmt::format("{} and {} more", text, with_commas(names.size() - head));
  return head < names.size() ? text + " and " + names.back() : text;
}

std::string without_escape_codes(std::string_view text) {
  constexpr std::string_view opening = "\x1b[";
  const auto ends_code = [](char letter) { return letter >= '@' && letter <= '~'; };
  std::string plain;
  for (auto code = text.find(opening); code != text.npos; code = text.find(opening)) {
    plain += text.substr(0, code);
    text.remove_prefix(code + opening.size());
    text.remove_prefix(std::min<std::size_t>(
        std::ranges::find_if(text, ends_code) - text.begin() + 1, text.size()));
  }
  return plain += text;
}

std::string short_duration_text(Seconds duration) {
  if (duration >= 60) return duration_text(duration);
  if (duration >= 0.9995) return fmt::format("{:.2f} s", duration);
  return fmt::format("{:.{}f} ms", 1000 * duration, duration < 0.00995 ? 1 : 0);
}

std::string percent_text(double share) { return fmt::format("{:.0f}%", 100 * share); }

std::string duration_text(Seconds duration) {
  const long seconds = std::isnan(duration) ? 0 : std::lround(std::clamp(duration, 0.0, 1e12));
  if (duration >= 0.05 && duration < 0.95) return fmt::format("{:.1f} s", duration);
  if (seconds < 120) return fmt::format("{} s", seconds);
  if (seconds < 7200) return fmt::format("{} min", seconds / 60);
  return fmt::format("{} h {} min", seconds / 3600, seconds % 3600 / 60);
}

}  // namespace ddpdiag
