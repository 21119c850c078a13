#include "tool/collect/proc/invocation.h"

#include "inject/shared/environment.h"
#include "tool/bundle/known_secrets.h"
#include "tool/collect/proc/proc_file.h"
#include "tool/system/file.h"

namespace ddpdiag {
namespace {

constexpr std::size_t max_command_bytes = 16 << 10;
constexpr std::size_t max_value_bytes = 4 << 10;
constexpr std::string_view nul{"\0", 1};

}  // namespace

std::vector<std::string> read_command(int pid) {
  return parse_command(read_file(proc_path(pid, "cmdline"), max_command_bytes).value_or(""));
}

Environment read_environment(int pid) {
  return parse_environment(read_or_empty(proc_path(pid, "environ")));
}

std::vector<std::string> parse_command(std::string_view text) {
  const auto words = tokens(text.substr(0, max_command_bytes), nul);
  return {words.begin(), words.end()};
}

Environment parse_environment(std::string_view text) {
  Environment environment;
  for (const std::string_view entry : tokens(text, nul)) {
    learn_from_environment(entry);
    const std::size_t equals = entry.find('=');
    if (equals != std::string_view::npos && is_recorded_variable(entry.substr(0, equals))) {
      environment.emplace(entry.substr(0, equals), entry.substr(equals + 1, max_value_bytes));
    }
  }
  return environment;
}

std::string variable(const Environment& environment, const std::string& name) {
  const auto found = environment.find(name);
  return found == environment.end() ? std::string{} : found->second;
}

}  // namespace ddpdiag
