#include "tool/import/machine/line_times.h"

#include <re2/re2.h>

#include <array>
#include <cmath>
#include <ctime>
#include <string>

namespace ddpdiag {
namespace {

constexpr std::size_t longest_line_head = 80;
constexpr Seconds day_length = 86400;

re2::StringPiece head_of(std::string_view line) {
  return {line.data(), std::min(line.size(), longest_line_head)};
}

std::optional<Seconds> date_of(int month, int day, int hour, int minute, int second) {
  constexpr std::array days_before{0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334};
  if (month < 1 || month > 12 || day < 1 || day > 31) return std::nullopt;
  return (days_before.at(month - 1) + day - 1) * day_length + hour * 3600 + minute * 60 + second;
}

}  // namespace

std::optional<Seconds> date_in(std::string_view line) {
  // ISO 8601, and the "E0312 10:20:30" and "[E312 10:20:30" of glog and PyTorch.
  static const RE2 numbered{R"((?:\d{4}[-/]|\b[IWEF])(\d\d?)[-/]?(\d\d)[T ](\d\d):(\d\d):(\d\d))",
                            RE2::Latin1};
  static const RE2 named{R"(\b([A-Z][a-z][a-z]) +(\d\d?) (\d\d):(\d\d):(\d\d))", RE2::Latin1};
  int month = 0;
  int day = 0;
  int hour = 0;
  int minute = 0;
  int second = 0;
  if (std::string name;
      RE2::PartialMatch(head_of(line), named, &name, &day, &hour, &minute, &second)) {
    const std::size_t at = std::string_view{"JanFebMarAprMayJunJulAugSepOctNovDec"}.find(name);
    if (at != std::string_view::npos) month = static_cast<int>(at / 3 + 1);
  } else {
    RE2::PartialMatch(head_of(line), numbered, &month, &day, &hour, &minute, &second);
  }
  return date_of(month, day, hour, minute, second);
}

Seconds date_of_unix_time(std::int64_t time) {
  const std::time_t moment = time;
  std::tm local{};
  localtime_r(&moment, &local);
  return date_of(local.tm_mon + 1, local.tm_mday, local.tm_hour, local.tm_min, local.tm_sec)
      .value_or(0);
}

Seconds between_dates(Seconds from, Seconds to) {
  return std::remainder(to - from, 365 * day_length);
}

std::optional<Seconds> uptime_in(std::string_view line) {
  static const RE2 stamp{R"(\[ *(\d{1,9})\.\d{6}\])", RE2::Latin1};
  int seconds = 0;
  return RE2::PartialMatch(head_of(line), stamp, &seconds) ? std::optional<Seconds>{seconds}
                                                           : std::nullopt;
}

}  // namespace ddpdiag
