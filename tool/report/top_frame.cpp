#include "tool/report/top_frame.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "analyzers/job/job.h"
#include "analyzers/libraries/c10d_frames.h"
#include "analyzers/libraries/library_code.h"
#include "analyzers/libraries/mesh.h"
#include "analyzers/libraries/pytorch.h"
#include "analyzers/model/words.h"
#include "analyzers/program/control_flow.h"
#include "analyzers/progress/activity.h"
#include "tool/report/pace_phrases.h"
#include "tool/report/phrases.h"
#include "tool/text/quoting.h"

namespace ddpdiag {
namespace {

const Call* awaited_call(const Trace& trace, const Wait& wait) {
  for (const Communicator& communicator : trace.communicators) {
    for (const auto* calls : {&communicator.collectives, &communicator.transfers}) {
      const auto call = std::ranges::find_first_of(*calls, wait.calls, {}, &Call::order);
      if (call != calls->end()) return &*call;
    }
  }
  return nullptr;
}

// A running rank has moved on between the reading of its wait and that of its stack.
Stack place_of(const Trace& trace, const Thread& thread) {
  if (!thread.wait) return user_frames(thread.python);
  Stack own = user_frames(trace.site(thread.wait->site));
  if (const Call* call = awaited_call(trace, *thread.wait); own.empty() && call != nullptr)
    own = user_frames(trace.site(call->site));
  return own.empty() ? user_frames(thread.python) : own;
}

std::string awaited_thing(const Trace& trace, const Wait& wait) {
  if (wait.kind == WaitKind::device) return "waits for its GPU";
  if (wait.kind == WaitKind::create || wait.kind == WaitKind::store_connect) return "joins a group";
  if (wait.kind == WaitKind::close) return "leaves a group";
  if (wait.kind == WaitKind::store_key) return "waits for the store";
  const Call* call = awaited_call(trace, wait);
  return call != nullptr ? fmt::format("waits in {}", name_of(call->op.kind)) : "communicates";
}

std::string doing_of(const Process& process, const Thread& thread) {
  if (thread.wait && thread.wait->kind != WaitKind::backward)
    return awaited_thing(process.trace, *thread.wait);
  if (const OpKind kind = operation_on_stack(thread.python); kind != OpKind::unknown)
    return fmt::format("waits in {}", name_of(kind));
  if (is_at(thread.python, LibraryCode::loader_waits)) return "waits for data";
  if (is_at(thread.python, LibraryCode::loader)) return "loads data";
  if (is_in_backward(thread)) return "in backward";
  if (thread.state == RunState::disk_sleep) return "waits for a disk";
  return thread.state == RunState::running ? "runs" : "sleeps";
}

class FrameLines {
 public:
  explicit FrameLines(const Screen& screen) : screen_{screen} {}

  // What is not ASCII is taken to be two columns wide, so that no line ever wraps.
  void add(std::string_view words, const char* colour = nullptr) {
    std::string line = printable(words);
    std::size_t end = 0;
    for (int width = 0; end < line.size(); ++end) {
      const auto byte = static_cast<unsigned char>(line[end]);
      width += byte < 0x80 ? 1 : byte < 0xc0 ? 0 : 2;
      if (width > screen_.columns) break;
    }
    line.resize(end);
    lines_.push_back(screen_.colour && colour != nullptr
                         ? fmt::format("\x1b[{}m{}\x1b[0m", colour, line)
                         : line);
  }

  // Its colour runs across the screen.
  void add_bar(std::string words, const char* colour) {
    add(words.append(screen_.colour ? screen_.columns : 0, ' '), colour);
  }

  // On two lines at most.
  void add_sentence(std::string_view words, const char* colour) {
    const auto width = static_cast<std::size_t>(screen_.columns);
    const std::size_t space =
        words.size() > width ? words.rfind(' ', width) : std::string_view::npos;
    add(words.substr(0, space), colour);
    if (space != std::string_view::npos) add(fmt::format(" {}", words.substr(space)), colour);
  }

  [[nodiscard]] int room() const { return screen_.rows - static_cast<int>(lines_.size()); }

  std::vector<std::string> take() {
    lines_.resize(std::min<std::size_t>(lines_.size(), screen_.rows));
    return std::move(lines_);
  }

 private:
  Screen screen_;
  std::vector<std::string> lines_;
};

constexpr const char* in_red = "1;31";
constexpr const char* in_green = "1;32";
constexpr const char* in_yellow = "1;33";
constexpr const char* inverted = "7";
constexpr const char* on_cyan = "30;46";

void add_headline(FrameLines& frame, const JobDiagnosis& job) {
  const bool is_slow = !job.pace.slowdowns.empty();
  std::string headline{name_of(job.verdict)};
  std::ranges::transform(headline, headline.begin(),
                         [](char letter) { return letter - 'a' + 'A'; });
  if (job.verdict == Verdict::healthy && is_slow) headline += ", but slow";
  headline += idle_clause(job);
  if (!job.ranks.empty()) headline += fmt::format(" ({})", job_makeup(job));
  if (const std::string steps = step_clause(job); !steps.empty()) headline += ", " + steps;
  const bool is_well = job.verdict == Verdict::healthy && job.findings.empty() && !is_slow;
  frame.add(headline, went_wrong(job) ? in_red : is_well ? in_green : in_yellow);
}

void add_verdict(FrameLines& frame, const Diagnosis& diagnosis) {
  const JobDiagnosis& job = diagnosis.job;
  add_headline(frame, job);
  if (!job.findings.empty()) {
    frame.add_sentence(
        fmt::format("{}: {}", name_of(job.root_cause().cause), job.root_cause().summary), in_red);
  } else if (!job.pace.slowdowns.empty()) {
    const Slowdown& worst = job.pace.slowdowns.front();
    frame.add_sentence(fmt::format("{}: {}", name_of(worst.cause), worst.summary), in_yellow);
  } else if (job.verdict == Verdict::unknown && !job.unknowns.empty()) {
    frame.add_sentence(job.unknowns.front(), nullptr);
  }
  if (!diagnosis.other_jobs.empty())
    frame.add(fmt::format("Not shown: {}. Give a PID to choose.",
                          counted(diagnosis.other_jobs.size(), "other job")));
}

std::string waiting_bar(const RankPace* pace) {
  constexpr int width = 10;
  if (pace == nullptr || !pace->waiting) return "";
  return fmt::format("{:>4} [{:{}}]", percent_text(*pace->waiting),
                     std::string(std::lround(*pace->waiting * width), '|'), width);
}

RankSet blamed_ranks(const JobDiagnosis& job) {
  return !job.findings.empty()         ? job.root_cause().culprits
         : !job.pace.slowdowns.empty() ? job.pace.slowdowns.front().culprits
                                       : RankSet{};
}

constexpr std::string_view rank_columns = "{}{:>4} {:>8} {:>8} {:>9}  {:17}  {:19}  {}";

std::string rank_row(const JobDiagnosis& job, const RankProcess& rank, char sign) {
  const RankPace* pace = pace_of_rank(job, rank.rank);
  const auto [doing, location] = present_activity(rank);
  const std::string mesh = coordinates_text(coordinates_of(rank.process->trace));
  const std::string line = location ? short_place(*location) + "  " + location->source : "";
  return fmt::format(
      rank_columns, sign, rank.rank, rank.process->pid,
      pace != nullptr && pace->step ? with_commas(*pace->step) : "-",
      pace != nullptr && pace->step_time ? short_duration_text(*pace->step_time) : "-",
      waiting_bar(pace), doing, mesh.empty() ? line : mesh + "  " + line);
}

}  // namespace

PresentActivity present_activity(const RankProcess& rank) {
  const Member member{.rank = rank.rank, .snapshot = rank.snapshot, .process = rank.process};
  if (member.is_gone()) return {"has ended"};
  const Thread* thread = leading_thread(member);
  if (thread == nullptr) return {"unknown"};
  PresentActivity activity{member.is_stopped() ? "is stopped" : doing_of(*rank.process, *thread)};
  const Stack own = place_of(member.trace(), *thread);
  if (!own.empty()) {
    const Frame& frame = own.front();
    activity.location = {rank.rank, frame.file, frame.line,
                         source_line(rank.snapshot->sources, frame.file, frame.line)};
  }
  return activity;
}

// The slowest rank is the one that waits the least. Whole tenths keep rows from jumping about.
std::vector<RankProcess> slowest_first(const JobDiagnosis& job) {
  const RankSet blamed = blamed_ranks(job);
  std::vector<RankProcess> ranks = job.ranks;
  std::ranges::stable_sort(ranks, {}, [&](const RankProcess& rank) {
    const RankPace* pace = pace_of_rank(job, rank.rank);
    return std::pair{!blamed.contains(rank.rank),
                     std::lround(10 * (pace != nullptr ? pace->waiting.value_or(1) : 1))};
  });
  return ranks;
}

long ListMarks::row_in(std::span<const RankProcess> rows) const {
  const auto found = std::ranges::find(rows, chosen.value_or(-1), &RankProcess::rank);
  return found == rows.end() ? 0 : found - rows.begin();
}

std::vector<std::string> top_frame(const Diagnosis& diagnosis, const Screen& screen,
                                   const ListMarks* marks) {
  const JobDiagnosis& job = diagnosis.job;
  FrameLines frame{screen};
  add_verdict(frame, diagnosis);
  if (job.ranks.empty()) return frame.take();
  const bool has_mesh = !coordinates_of(job.ranks.front().process->trace).empty();
  frame.add("");
  frame.add_bar(fmt::format(rank_columns, ' ', "RANK", "PID", "STEP", "STEP TIME", "WAITING", "NOW",
                            has_mesh ? "MESH AND LINE" : "LINE"),
                inverted);
  const RankSet blamed = blamed_ranks(job);
  const std::vector<RankProcess> ranks = slowest_first(job);
  const long count = std::ssize(ranks);
  const long shown = count <= frame.room() ? count : std::max(1, frame.room() - 1);
  const long chosen = marks != nullptr ? marks->row_in(ranks) : -1;
  const long first = std::max(0L, chosen + 1 - shown);
  for (long row = first; row < first + shown; ++row) {
    const RankProcess& rank = ranks[row];
    const char sign = marks != nullptr && marks->marked == rank.rank ? '*' : ' ';
    if (row == chosen) {
      frame.add_bar(rank_row(job, rank, screen.colour ? sign : '>'), on_cyan);
    } else {
      const char* colour = job.findings.empty() ? in_yellow : in_red;
      frame.add(rank_row(job, rank, sign), blamed.contains(rank.rank) ? colour : nullptr);
    }
  }
  if (shown < count) frame.add(fmt::format("  ... and {}", counted(count - shown, "more rank")));
  return frame.take();
}

std::vector<std::string> top_page(const JobDiagnosis& job, std::span<const std::string> lines,
                                  int& first, const Screen& screen) {
  FrameLines frame{screen};
  add_headline(frame, job);
  first = std::clamp(static_cast<int>(lines.size()) - std::max(0, frame.room()), 0, first);
  for (const std::string& line : lines.subspan(first)) frame.add(line);
  return frame.take();
}

}  // namespace ddpdiag
