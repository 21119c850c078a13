#include "tool/report/details_json.h"

#include <algorithm>

#include "analyzers/libraries/mesh.h"
#include "analyzers/libraries/model_words.h"
#include "analyzers/model/shape.h"
#include "analyzers/model/words.h"
#include "analyzers/program/control_flow.h"

namespace ddpdiag {
namespace {

Json frames_json(const Stack& stack, const Sources& sources) {
  const Stack own = user_frames(stack);
  return array_of(stack, [&](const Frame& frame) {
    Json json{{"function", frame.function},
              {"file", frame.file},
              {"line", frame.line},
              {"own", std::ranges::count(own, frame) > 0}};
    if (const std::string text = source_line(sources, frame.file, frame.line); !text.empty())
      json["source"] = text;
    if (frame.native) json["native"] = true;
    return json;
  });
}

Json exception_json(const PythonException& exception, const Sources& sources) {
  return {{"type", exception.type},
          {"message", exception.message},
          {"frames", frames_json(exception.raised_at, sources)}};
}

Json call_detail_json(const CallDetail& detail, const Sources& sources) {
  constexpr const char* states[] = {"open", "finished", "failed"};
  const Operation& op = detail.call.op;
  Json json{{"operation", name_of(op.kind)},
            {"group", detail.group},
            {"number", detail.call.seq},
            {"state", states[static_cast<int>(detail.call.state)]}};
  if (op.count >= 0 && op.kind != OpKind::barrier) json["elements"] = op.count;
  if (op.shape != 0 && op.kind != OpKind::barrier)
    json["shape"] = passed_shape(op, detail.group_size);
  if (op.type != DataType::unknown && op.kind != OpKind::barrier) json["dtype"] = name_of(op.type);
  if (op.reduction != Reduction::unknown) json["reduction"] = name_of(op.reduction);
  if (detail.peer >= 0) json[is_transfer(op.kind) ? "peer" : "root"] = detail.peer;
  if (const std::string_view maker = library_call_of(detail.site); !maker.empty())
    json["made_by"] = maker;
  if (detail.age) json["age_seconds"] = rounded(*detail.age, 1e4);
  if (detail.left_out > 0) json["left_out_before"] = detail.left_out;
  if (detail.location) json["location"] = location_json(*detail.location);
  json["frames"] = frames_json(program_frames(detail.site), sources);
  return json;
}

Json thread_detail_json(const ThreadDetail& detail, const Sources& sources) {
  const Thread& thread = *detail.thread;
  Json json{{"tid", thread.tid},
            {"name", thread.python_name.empty() ? thread.name : thread.python_name},
            {"doing", detail.doing},
            {"holds_gil", thread.holds_gil}};
  if (thread.cpu_share) json["cpu_share"] = rounded(*thread.cpu_share, 100);
  if (const auto& place = thread.model_place) {
    if (!place->module_class.empty())
      json.update({{"module", place->module}, {"module_class", place->module_class}});
    if (place->stage) json["stage"] = *place->stage;
    if (place->microbatch) json["microbatch"] = *place->microbatch;
  }
  if (thread.exception) json["exception"] = exception_json(*thread.exception, sources);
  json["frames"] = frames_json(detail.stack, sources);
  return json;
}

Json value_detail_json(const ValueDetail& value) {
  Json json{{"name", value.name}, {"value", value.value}, {"scope", value.scope}};
  if (value.location) json["location"] = location_json(*value.location);
  return json;
}

Json process_detail_json(const ProcessDetail& detail, const Sources& sources) {
  const Process& process = *detail.process;
  Json json{{"pid", process.pid}};
  if (!detail.role.empty()) json["role"] = detail.role;
  if (!detail.state.empty()) json["state"] = detail.state;
  json["threads"] = array_of(
      detail.threads, [&](const ThreadDetail& one) { return thread_detail_json(one, sources); });
  json["values"] = array_of(detail.values, value_detail_json);
  if (process.last_sleep) json["last_sleep"] = frames_json(process.last_sleep->stack, sources);
  if (const auto& printed = process.printed.exceptions; !printed.empty())
    json["last_exception"] = exception_json(printed.back().exception, sources);
  return json;
}

Json rank_detail_json(const RankDetail& detail, bool has_parted) {
  const Sources& sources = detail.rank.snapshot->sources;
  Json json{{"rank", detail.rank.rank},
            {"host", detail.rank.snapshot->host},
            {"call_count", detail.call_count}};
  for (const auto& [dimension, index] : coordinates_of(detail.rank.process->trace))
    json["mesh"][std::string{dimension}] = index;
  if (has_parted) json["parted_at"] = detail.in_step;
  json["calls"] =
      array_of(detail.calls, [&](const CallDetail& one) { return call_detail_json(one, sources); });
  json.update(process_detail_json(detail.own, sources));
  json["workers"] = array_of(
      detail.workers, [&](const ProcessDetail& one) { return process_detail_json(one, sources); });
  return json;
}

}  // namespace

Json details_json(const Details& details) {
  const auto convert = [&](const RankDetail& one) {
    return rank_detail_json(one, details.has_parted);
  };
  return {{"ranks", array_of(details.ranks, convert)},
          {"unseen_ranks", ranks_json(details.unseen)}};
}

}  // namespace ddpdiag
