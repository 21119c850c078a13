#include "tool/cluster/remote/host_list.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "analyzers/job/job.h"
#include "tool/collect/proc/proc_file.h"
#include "tool/import/log/lines.h"
#include "tool/system/file.h"

namespace ddpdiag {
namespace {

constexpr auto npos = std::string_view::npos;
constexpr std::size_t max_hosts = 65536;
constexpr std::size_t max_name_length = 512;

[[noreturn]] void refuse(std::string_view name) {
  throw Error{fmt::format("\"{}\" is not a host name.", name.substr(0, 80))};
}

class HostList {
 public:
  void add_all(std::string_view list) {
    while (!list.empty()) {
      std::size_t end = 0;
      for (bool in_range = false; end < list.size(); ++end) {
        if (list[end] == '[' || list[end] == ']') in_range = list[end] == '[';
        if (!in_range && std::string_view{", \t\r\n"}.find(list[end]) != npos) break;
      }
      if (end > max_name_length && list.find('[') > end) refuse(list);
      if (end > 0) expand("", list.substr(0, end));
      list.remove_prefix(std::min(end + 1, list.size()));
    }
  }

  Hosts take() { return std::move(hosts_); }

 private:
  void expand(const std::string& head, std::string_view rest) {
    const std::size_t open = rest.find('[');
    const std::size_t close = rest.find(']');
    if (open == npos) return add(head + std::string{rest});
    if (close == npos || close < open + 2 || head.size() > max_name_length) refuse(rest);
    for (const std::string_view range : tokens(rest.substr(open + 1, close - open - 1), ",")) {
      const std::string_view digits = range.substr(0, range.find('-'));
      const auto first = small_number(digits);
      const auto last = small_number(range.substr(range.find('-') + 1));
      if (!first || !last || *last < *first) refuse(rest);
      for (int number = *first; number <= *last; ++number) {
        expand(fmt::format("{}{}{:0{}}", head, rest.substr(0, open), number, digits.size()),
               rest.substr(close + 1));
      }
    }
  }

  void add(std::string name) {
    // An IPv6 address has several colons.
    if (std::ranges::count(name, ':') == 1) name.erase(name.find(':'));
    const auto is_allowed = [](char letter) {
      return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
             std::string_view{".-_@:%/"}.find(letter) != npos;
    };
    if (name.empty() || name[0] == '-' || !std::ranges::all_of(name, is_allowed)) refuse(name);
    // Some files name a host once for each of its slots.
    if (++count_ > 16 * max_hosts || hosts_.size() == max_hosts) {
      throw Error{fmt::format("there are more than {} hosts.", max_hosts)};
    }
    if (known_.insert(name).second) hosts_.push_back(std::move(name));
  }

  Hosts hosts_;
  std::set<std::string> known_;
  std::size_t count_ = 0;
};

}  // namespace

Hosts parse_host_list(std::string_view list) {
  HostList hosts;
  hosts.add_all(list);
  return hosts.take();
}

Hosts parse_host_file(std::string_view text) {
  const std::optional<std::string> decoded = from_utf16(text);
  if (decoded) text = *decoded;
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  HostList hosts;
  for (const std::string_view line : tokens(text, "\r\n")) {
    const auto words = tokens(line.substr(0, line.find('#')));
    if (!words.empty()) hosts.add_all(words.front());
  }
  return hosts.take();
}

}  // namespace ddpdiag
