// Hand-built jobs: what the shim and the collector would have seen, with no process involved.
#pragma once

#include <doctest/doctest.h>

#include <functional>
#include <span>

#include "analyzers/diagnose.h"
#include "analyzers/model/words.h"

namespace doctest {
template <>
struct StringMaker<ddpdiag::RankSet> {
  static String convert(const ddpdiag::RankSet& ranks) { return ranks.text().c_str(); }
};
template <>
struct StringMaker<ddpdiag::Cause> {
  static String convert(ddpdiag::Cause cause) { return std::string{name_of(cause)}.c_str(); }
};
template <>
struct StringMaker<ddpdiag::Verdict> {
  static String convert(ddpdiag::Verdict verdict) { return std::string{name_of(verdict)}.c_str(); }
};
}  // namespace doctest

namespace ddpdiag::testing {

inline constexpr const char* script = "/home/me/train.py";
inline constexpr Seconds snapshot_time = 1000;

Frame user_frame(int line, const std::string& function = "<module>");
Frame torch_frame(const std::string& file, const std::string& function);
Frame library_frame(const std::string& file, const std::string& function);

// A call of torch.distributed, and a backward(), made from a line of the script.
Stack call_site(int line, const std::string& function = "all_reduce");
Stack backward_site(int line);
Stack ddp_site(int line, const std::string& method);

Operation all_reduce_of(std::int64_t count);

// Appends a call as the shim would, with its counts.
Call& record_call(Process& process, int communicator, const Operation& op, const Stack& site);

// What some ranks do, in order. Calls have finished unless `waiting` or `queued` says otherwise.
class Ranks {
 public:
  explicit Ranks(std::vector<Process*> processes) : processes_{std::move(processes)} {}

  // Later calls go to this group, which is made if it is new.
  Ranks& in_group(const std::string& name, const std::vector<Rank>& members = {}, int line = 5);

  Ranks& call(const Operation& op, const Stack& site);
  Ranks& all_reduce(std::int64_t count, int line) {
    return call(all_reduce_of(count), call_site(line));
  }
  Ranks& barrier(int line) { return call({OpKind::barrier}, call_site(line, "barrier")); }
  Ranks& send(int peer, int line, std::int64_t count = 8);
  Ranks& recv(int peer, int line, std::int64_t count = 8);
  Ranks& train_steps(int count, int line = 61, int model = 1, std::int64_t bucket = 1000);

  // The main thread is blocked on the last call.
  Ranks& waiting();
  // The last `count` calls are unfinished on one CUDA stream.
  Ranks& queued(int count);
  Ranks& waiting_for_stream(int line);
  Ranks& waiting_in(const Wait& wait, const Stack& where);
  Ranks& creating();
  Ranks& connecting(const std::string& host, int port, int world_size);

  Ranks& computing(int line);
  Ranks& sleeping(int line, const SystemCall& call = {"clock_nanosleep", Resource::timer});
  Ranks& exited(int status, Seconds time = 990);
  Ranks& killed(int signal, Seconds time = 990);
  Ranks& raised(const std::string& exception, int line, Seconds time = 990);
  // Its last call failed because a peer went away, and it raised.
  Ranks& lost_connection(Seconds time = 991);

  Ranks& with(const std::function<void(Process&)>& change);

 private:
  Communicator& communicator(Process& process) const;

  std::vector<Process*> processes_;
  std::string group_ = "0";
};

// A job that has been idle for 5 s on one host, with --stall 4.
class JobBuilder {
 public:
  explicit JobBuilder(int world_size, const std::string& backend = "gloo");

  Ranks ranks(const RankSet& which);
  Ranks all();
  Process& process(Rank rank) { return snapshot.processes.at(rank); }

  // A forked DataLoader worker that the rank, at `loop_line`, waits for.
  Process& add_worker(Rank rank, int loop_line, const Stack& doing, const SystemCall& call);

  // The script's text from line `first` on.
  void source(int first, const std::vector<std::string>& lines);

  [[nodiscard]] std::span<const Snapshot> build() const { return {&snapshot, 1}; }
  [[nodiscard]] JobDiagnosis diagnosis() const { return diagnose(build()).job; }
  [[nodiscard]] Finding root_cause() const;

  Snapshot snapshot;

 private:
  int world_size_;
};

bool shows_line(const Finding& finding, int line);

// In the summary, the evidence, the rows or the fix.
bool says(const Finding& finding, std::string_view words);

}  // namespace ddpdiag::testing
