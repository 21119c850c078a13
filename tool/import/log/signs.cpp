#include "tool/import/log/signs.h"

#include <algorithm>
#include <string>
#include <vector>

#include "analyzers/libraries/messages.h"
#include "analyzers/libraries/patterns.h"
#include "tool/import/scan.h"

namespace ddpdiag {
namespace {

// Each is followed by the world size: DeepSpeed, Megatron, torchrun, c10d, Lightning, Accelerate
// and vLLM.
constexpr std::string_view before_world_size =
    R"(dist_world_size=|using world size: |global_world_sizes=\[|store_based_barrier_key:1 with |)"
    R"(processes registered\. Starting with |MEMBER: \d+/|Num processes: )";
constexpr std::string_view vllm_world_size = R"(world_size=(\d+) rank=\d+ local_rank=)";

struct SignRow {
  bool Signs::*sign;
  std::string_view expression;
};

constexpr SignRow sign_rows[] = {
    {&Signs::progress,
     R"((?i:loss|step|epoch|iter|iteration)["']?[ :=\[(]{1,12}(?:tensor\()?-?(?:\d|nan)|)"
     R"(\d ?(?:it/s|s/it|tokens/s)|HTTP/1\.1\\?" 200|(?:Prefill|Decode) batch)"},
    {&Signs::start,
     R"(Setting OMP_NUM_THREADS|Starting elastic_operator|\] cmd = |nohup: ignoring input|)"
     R"(were not passed to `accelerate launch`|Started a local Ray instance|non-default args: |)"
     R"(server_args=ServerArgs|Initializing distributed: GLOBAL_RANK: 0|will restart worker group)"},
    {&Signs::finish,
     R"( exits successfully|worker group successfully finished|finished \(WorkerState\.SUCCEEDED|)"
     R"(`Trainer\.fit` stopped: `max|train_runtime["']?\\?"?(?::| +=) |Training completed\. Do not|)"
     R"(\*\*\* (?:eval|predict) metrics \*\*\*|\[after training is done\]|# Avg bus bandwidth|)"
     R"(Final validation metrics|Job '\w+' succeeded|to finish\.\.\. \(success)"},
    {&Signs::says_done,
     R"((?:[Tt]raining|TRAINING|[Tt]uning) (?:is |has )?(?i:complete|finished|done)|)"
     R"((?:[Ff]inished|[Dd]one) [Tt]raining|Training time:? \d|Find logs at: )"},
    {&Signs::size, before_world_size},
    {&Signs::size, R"( local_rank=\d+ distributed_init_method|num_local_procs=)"},
    {&Signs::error,
     R"(ERROR|FATAL|CRITICAL|[Ee]rror: |Exception: |what\(\):|No such file or directory|)"
     R"(command not found|Permission denied)"},
    {&Signs::process, R"(\[[Rr]ank ?\d+\]|\(\w+ pid=\d+)"},
    {&Signs::warning, R"(\[W[ \d]|(?:^|[ :\]])W\d{4} \d\d:|WARNING|Warning: )"},
    {&Signs::source, R"(\b(?:print\w*|log\w*\.[a-z]+|raise [\w.]+)\(f?["']|\becho ["'])"},
};

// With these the readers of tracebacks, stacks, torchrun, the watchdog, NCCL and ncclras begin.
constexpr std::string_view readers_markers =
    R"(Traceback \(most|File \\?"|Exception in thread |Exception ignored |above exception|)"
    R"(Error in atexit|Error waiting on exit|Error shutting down|with the following error|)"
    R"(Process \d+: |most recent call first|Thread \w+ \((?:active|idle)|)"
    R"(closing signal SIG|forcefully exiting via| FAILED|host +: |)"
    R"(operation timeout: WorkNCCL|ast enqueued|\[TC\]\[rank=|Stack trace of the failed|)"
    R"(: opCount |- Init [SC]|- Destroy COMPLETE|NCCL INFO Bootstrap|)"
    R"(Job summary|Status +Errors|nccl_version)";

std::vector<std::string> sign_expressions() {
  std::vector<std::string> expressions;
  for (const SignRow& row : sign_rows) expressions.emplace_back(row.expression);
  return expressions;
}

// A log in JSON may have other characters escaped.
std::string_view longest_plain_part(std::string_view text) {
  std::string_view longest;
  while (!text.empty()) {
    const std::string_view part = up_to_any(text, "<>&'\"");
    if (part.size() > longest.size()) longest = part;
    text.remove_prefix(std::min(part.size() + 1, text.size()));
  }
  return longest;
}

std::vector<std::string> wanted_expressions(bool with_progress) {
  std::vector<std::string> expressions{std::string{readers_markers}};
  for (const SignRow& row : sign_rows) {
    const bool only_qualifies =
        row.sign == &Signs::process || row.sign == &Signs::warning || row.sign == &Signs::source;
    if (!only_qualifies && (with_progress || row.sign != &Signs::progress))
      expressions.emplace_back(row.expression);
  }
  for (const KnownMessage* row : known_messages()) {
    if (row->kind != MessageKind::harmless)
      expressions.push_back(literally(longest_plain_part(row->text)));
  }
  return expressions;
}

const Pattern& wanted_pattern(Attention attention) {
  if (attention == Attention::markers) {
    static const Pattern markers{wanted_expressions(false)};
    return markers;
  }
  static const Pattern with_progress{wanted_expressions(true)};
  return with_progress;
}

}  // namespace

Signs signs_in(std::string_view line) {
  static const PatternSet patterns{sign_expressions()};
  Signs signs;
  for (const int number : patterns.matches(line)) signs.*sign_rows[number].sign = true;
  return signs;
}

std::optional<int> stated_world_size(std::string_view line) {
  static const Pattern usual{"(?:" + std::string{before_world_size} + R"()(\d+))"};
  static const Pattern of_vllm{vllm_world_size};
  const std::optional<std::string_view> digits = usual.find(line);
  return leading_rank(digits ? *digits : of_vllm.find(line).value_or(""));
}

std::size_t find_wanted(std::string_view text, Attention attention) {
  const std::optional<std::string_view> mark = wanted_pattern(attention).find(text);
  return mark ? mark->data() - text.data() : npos;
}

}  // namespace ddpdiag
