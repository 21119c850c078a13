#include "analyzers/evidence/settings.h"

#include <algorithm>
#include <cctype>

#include "analyzers/libraries/command_line.h"

namespace ddpdiag {
namespace {

// "--metrics.log_freq" has "metrics", "log" and "freq". Two empty words come first.
std::vector<std::string> words_of_name(const std::string& name) {
  std::vector<std::string> words(3);
  for (const unsigned char letter : name) {
    if (std::isalnum(letter) != 0) {
      words.back() += static_cast<char>(std::tolower(letter));
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  return words;
}

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, word) > 0;
}

bool names_identity(const std::string& name) {
  const std::vector<std::string> words = words_of_name(name);
  const std::string& before = words[words.size() - 2];
  const bool is_of_process = is_among(
      before, {"", "local", "global", "node", "group", "machine", "world", "process", "proc",
               "worker", "task", "host", "gpu", "device", "visible", "replica", "job", "run"});
  // Not `--lora_rank`, `--pad_token_id` or `--num_devices`.
  if (is_among(words.back(), {"rank", "id", "ids", "index", "idx", "gpu", "device", "devices"}))
    return is_of_process;
  return is_among(words.back(), {"port", "addr", "address", "ip", "host", "hostid", "hostname",
                                 "node", "endpoint", "url", "fd"}) ||
         (before == "init" && words.back() == "method");
}

Settings arguments_given(const Member& member) {
  const Process* process = member.process;
  if (is_spawned_command(process->command))
    process = find_process(*member.snapshot, process->parent_pid);
  if (process == nullptr) return {};
  CommandLine line = read_command_line(process->command);
  std::erase_if(line.arguments, [](const auto& one) { return names_identity(one.first); });
  return {std::move(line.arguments), line.program, line.is_whole && !line.program.empty()};
}

// The others are the launcher's. Programs set some themselves, before they make a group.
Settings variables_given(const Member& member) {
  const Process& process = *member.process;
  Settings settings{.is_whole = !member.is_gone() && !process.environment.empty() &&
                                (process.python_stacks_read || process.python_version.empty()) &&
                                !member.trace().communicators.empty()};
  for (const auto& [name, value] : process.environment) {
    // PyTorch sets this default when a rank first uses its GPU.
    if (name == "CUDA_MODULE_LOADING" && value == "LAZY") continue;
    if (is_among(name.substr(0, name.find('_')), {"NCCL", "TORCH", "GLOO", "CUDA"}) &&
        !names_identity(name))
      settings.values.emplace(name, value);
  }
  return settings;
}

Settings versions_loaded(const Process& process) {
  Settings settings{{{"PyTorch", process.torch_version}, {"NCCL", process.nccl_version}}};
  std::erase_if(settings.values, [](const auto& one) { return one.second.empty(); });
  return settings;
}

// Ranks may run their program from different copies of its folder, or of its environment.
Settings sources_run(const Member& member) {
  std::vector<Frame> frames;
  const auto add = [&](const Stack& stack) {
    const Stack own = user_frames(stack);
    frames.insert(frames.end(), own.rbegin(), own.rend());
  };
  std::ranges::for_each(member.process->trace.sites, add);
  for (const Thread& thread : member.process->threads) add(thread.python);
  if (frames.empty()) return {};
  const std::string& script = frames.front().file;
  const std::string folder = script.substr(0, script.rfind('/') + 1);
  Settings settings{.program = script.substr(folder.size())};
  for (const Frame& frame : frames) {
    const auto& digests = member.snapshot->sources.digests;
    if (const auto digest = digests.find(frame.file); digest != digests.end()) {
      settings.values.emplace(frame.file.substr(frame.file.starts_with(folder) ? folder.size() : 0),
                              std::to_string(digest->second));
    }
  }
  return settings;
}

std::string without_mentions(std::string value, const std::string& identity) {
  const auto is_digit_at = [&](std::size_t at) {
    return at < value.size() && value[at] >= '0' && value[at] <= '9';
  };
  if (identity.empty()) return value;
  for (auto at = value.find(identity); at != value.npos; at = value.find(identity, at + 1)) {
    if (!is_digit_at(at - 1) && !is_digit_at(at + identity.size()))
      value.replace(at, identity.size(), "\n");
  }
  return value;
}

}  // namespace

Settings settings_of(const Member& member, SettingKind kind) {
  if (kind == SettingKind::version) return versions_loaded(*member.process);
  if (member.is_imported()) return {};
  if (kind == SettingKind::argument) return arguments_given(member);
  return kind == SettingKind::variable ? variables_given(member) : sources_run(member);
}

bool is_often_personal(const std::string& name) {
  return std::ranges::any_of(words_of_name(name), [](const std::string& word) {
    return is_among(word, {"seed", "shard", "stage", "role", "out", "output", "logdir", "logfile",
                           "hca", "ifname"});
  });
}

std::vector<std::string> without_identities(const Member& member, const std::string& value) {
  std::vector<std::string> results{without_mentions(value, std::to_string(member.rank)),
                                   without_mentions(value, member.host())};
  for (const char* name : {"LOCAL_RANK", "GROUP_RANK", "NODE_RANK"})
    results.push_back(without_mentions(value, variable_of(*member.process, name)));
  return results;
}

}  // namespace ddpdiag
