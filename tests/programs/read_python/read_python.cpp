// read_python PID...: prints what PythonReader reads of each process, as a line of JSON.
#include <cstdio>
#include <nlohmann/json.hpp>

#include "analyzers/model/words.h"
#include "tool/collect/memory/live_target.h"
#include "tool/collect/proc/live_process.h"
#include "tool/collect/python_reader.h"
#include "tool/collect/sources.h"
#include "tool/system/clock.h"

namespace ddpdiag {

using nlohmann::json;

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Frame, file, line, function, locals)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Incident, function, site)

void to_json(json& out, const PythonException& exception) {
  out = {
      {"type", exception.type}, {"message", exception.message}, {"raised_at", exception.raised_at}};
}

namespace {

json or_null(const auto& value) { return value ? json(*value) : json(); }

json describe(const Trace& trace, const SharedList<Call>& calls) {
  json list = json::array();
  for (const Call& call : calls) {
    list.push_back({{"seq", call.seq},
                    {"time", trace.start_of(call).time},
                    {"kind", name_of(call.op.kind)},
                    {"type", name_of(call.op.type)},
                    {"count", call.op.count},
                    {"peer", call.op.peer},
                    {"site", call.site},
                    {"thread", trace.start_of(call).thread},
                    {"finished", call.state == CallState::finished}});
  }
  return list;
}

json describe(const Trace& trace) {
  json communicators = json::array();
  for (const Communicator& one : trace.communicators) {
    communicators.push_back({{"name", one.name},
                             {"backend", one.backend},
                             {"is_world", one.is_world},
                             {"size", one.size},
                             {"group_rank", one.group_rank},
                             {"members", one.members},
                             {"closed", one.state == CommunicatorState::closed},
                             {"collectives", describe(trace, one.collectives)},
                             {"transfers", describe(trace, one.transfers)}});
  }
  return {{"recorded", trace.source == TraceSource::flight_recorder},
          {"communicators", communicators},
          {"sites", trace.sites},
          {"inherited_use", or_null(trace.inherited_use)}};
}

json describe(const Process& process) {
  json threads = json::object();
  for (const Thread& thread : process.threads) {
    threads[std::to_string(thread.tid)] = {
        {"name", thread.name},           {"python_name", thread.python_name},
        {"joins", thread.joins},         {"stack", thread.python},
        {"holds_gil", thread.holds_gil}, {"exception", or_null(thread.exception)}};
  }
  return {{"python_version", process.python_version},
          {"torch_version", process.torch_version},
          {"group_creations", process.group_creations},
          {"stacks_read", process.python_stacks_read},
          {"environment", process.environment},
          {"threads", threads},
          {"trace", describe(process.trace)},
          {"idle", or_null(process.idle)},
          {"gaps", process.gaps}};
}

void print(PythonReader& reader, int pid) {
  CpuMeter cpu;
  const std::optional<TaskStat> stat = read_process_stat(pid);
  Process process = stat ? read_live_process(*stat, {}, cpu) : Process{.pid = pid};
  process.gaps.clear();
  const Seconds start = monotonic_now();
  LiveTarget target{pid, process.parent_pid};
  reader.read(process, target);
  const Seconds taken = monotonic_now() - start;
  Sources sources;
  SourceReader{}.add_lines(process, sources);
  json description = describe(process);
  description["seconds"] = taken;
  std::puts(description.dump(-1, ' ', false, json::error_handler_t::replace).c_str());
}

}  // namespace
}  // namespace ddpdiag

int main(int count, char** arguments) try {
  ddpdiag::PythonReader reader;
  for (int index = 1; index < count; ++index) ddpdiag::print(reader, std::stoi(arguments[index]));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
