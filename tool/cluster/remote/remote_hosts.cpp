#include "tool/cluster/remote/remote_hosts.h"

#include <fmt/core.h>

#include "tool/system/file.h"
#include "tool/text/quoting.h"

namespace ddpdiag {

Words remote_words(std::string via, const std::string& host, const Words& words) {
  for (auto at = via.find(host_placeholder); at != via.npos; at = via.find(host_placeholder, at))
    via.replace(at, host_placeholder.size(), host);
  // ssh gives its words to a shell on the other side. The others run them as they are.
  const std::string program = via.substr(0, via.find(' '));
  const bool is_ssh = program == "ssh" || program.ends_with("/ssh");
  Words command{"/bin/sh", "-c", via + R"( "$@")", "sh"};
  for (const std::string& word : words) command.push_back(is_ssh ? shell_word(word) : word);
  return command;
}

std::string ask_scheduler(const Words& words, Seconds patience, std::string_view wanted) {
  Outcome outcome = run_and_wait(words, patience);
  if (outcome.status == 0) return std::move(outcome.output);
  throw Error{fmt::format("{} did not give {}: {}.", words[0], wanted, complaint_of(outcome))};
}

}  // namespace ddpdiag
