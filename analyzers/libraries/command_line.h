// A rank's command line, read as argparse, Hydra and their like would, without knowing its options.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>

namespace ddpdiag {

// Stands for a value that may be a secret. Where the processes of one host had different values in
// its place, all but the first are numbered: "***#2".
inline constexpr std::string_view hidden_value = "***";
// The last word of a command of which only the start was kept.
inline constexpr std::string_view cut_short = "...";

struct CommandLine {
  std::string program;  // The script without its folder, the module, or the executable.
  // {"--lr", "0.1"}, {"--compile", ""}, {"model.layers", "4"}. Bare words are "#1", "#2" and so on.
  std::map<std::string, std::string> arguments;
  bool is_whole = true;
};

// The interpreter's own options are left out.
CommandLine read_command_line(std::span<const std::string> words);

// multiprocessing made it up, so the program's arguments are those of the parent.
bool is_spawned_command(std::span<const std::string> words);

}  // namespace ddpdiag
