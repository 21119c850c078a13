#include "tool/report/json.h"

#include "analyzers/libraries/mesh.h"
#include "analyzers/model/words.h"
#include "tool/report/attempts.h"
#include "tool/report/details_json.h"
#include "tool/report/fork_phrases.h"
#include "tool/report/json_parts.h"
#include "tool/report/origin.h"
#include "tool/report/pace_phrases.h"
#include "tool/report/phrases.h"
#include "tool/report/process_stacks.h"
#include "tool/report/top_frame.h"

namespace ddpdiag {
namespace {

Json value_json(const RankValue& value) {
  return {{"name", value.name}, {"ranks", ranks_json(value.ranks)}, {"value", value.value}};
}

Json gpu_json(const BadGpu& gpu) { return {{"host", gpu.host}, {"pci_address", gpu.pci_address}}; }

// The table is evidence too, for readers that know only the contract's fields.
Json evidence_json(const Finding& finding) {
  constexpr std::size_t max_rows = 64;
  Json evidence = Json::array();
  for (const Row& row : std::span{finding.rows}.first(std::min(max_rows, finding.rows.size()))) {
    std::string line = (finding.heading.empty() ? "" : finding.heading + ": ") + ranks_text(row);
    if (const std::string values = values_beside(finding, row); !values.empty())
      line += ", with " + values;
    line += ": " + row.action;
    if (!row.arguments.empty()) line += ", " + row.arguments;
    if (!row.within.empty()) line += ", in " + row.within;
    if (row.location) line += ", at " + short_place(Frame{row.location->file, row.location->line});
    evidence.push_back(line);
  }
  for (const std::string& sentence : finding.evidence) evidence.push_back(sentence);
  return evidence;
}

Json finding_json(const Finding& finding) {
  Json json{{"cause", name_of(finding.cause)},
            {"culprit_ranks", ranks_json(finding.culprits)},
            {"victim_ranks", ranks_json(finding.victims)},
            {"hosts", finding.hosts},
            {"summary", finding.summary},
            {"locations", array_of(finding.locations, location_json)},
            {"values", array_of(finding.values, value_json)},
            {"evidence", evidence_json(finding)},
            {"fix", finding.fix},
            {"origin", name_of(finding.origin)},
            {"bad_hosts", finding.bad_hosts}};
  if (!finding.bad_gpus.empty()) json["bad_gpus"] = array_of(finding.bad_gpus, gpu_json);
  if (finding.fork) json["fork"] = location_json(*finding.fork);
  if (const auto& at = finding.divergence)
    json["divergence"] = {{"group", at->group}, {"collective", at->seq}};
  return json;
}

Json slowdown_json(const Slowdown& slowdown) {
  return {{"cause", name_of(slowdown.cause)},
          {"culprit_ranks", ranks_json(slowdown.culprits)},
          {"lost_share", rounded(slowdown.lost_share, 1000)},
          {"hosts", slowdown.hosts},
          {"summary", slowdown.summary},
          {"locations", array_of(slowdown.locations, location_json)},
          {"evidence", slowdown.evidence},
          {"fix", slowdown.fix}};
}

Json rank_json(const JobDiagnosis& job, const RankProcess& rank) {
  const Trace& trace = rank.process->trace;
  constexpr const char* sources[] = {"none", "shim", "flight-recorder", "log"};
  std::uint64_t collectives = 0;
  for (const Communicator& communicator : trace.communicators)
    collectives += communicator.collective_count;
  Json json{{"rank", rank.rank},          {"host", rank.snapshot->host},
            {"pid", rank.process->pid},   {"trace", sources[static_cast<int>(trace.source)]},
            {"collectives", collectives}, {"nccl_calls", trace.nccl_calls}};
  for (const auto& [dimension, index] : coordinates_of(trace))
    json["mesh"][std::string{dimension}] = index;
  if (const RankPace* pace = pace_of_rank(job, rank.rank)) {
    json["step"] = pace->step ? Json(*pace->step) : Json();
    json["step_seconds"] = pace->step_time ? Json(rounded(*pace->step_time, 1e6)) : Json();
    json["waiting_share"] = pace->waiting ? Json(rounded(*pace->waiting, 1000)) : Json();
  }
  return json;
}

Json wait_json(const ReportedWait& edge) {
  return {{"waiting_ranks", ranks_json(edge.waiters)},
          {"awaited_ranks", ranks_json(edge.awaited)},
          {"in", edge.what}};
}

Json process_stack_json(const ProcessStack& merged) {
  const auto process_json = [](const HostProcess& one) {
    return Json{{"host", one.snapshot->host}, {"pid", one.process->pid}};
  };
  const auto frame_json = [](const Frame& frame) {
    return Json{{"function", frame.function}, {"file", frame.file}, {"line", frame.line}};
  };
  return {{"processes", array_of(merged.processes, process_json)},
          {"odd", merged.is_odd},
          {"frames", array_of(merged.stack, frame_json)}};
}

Json job_json(const Diagnosis& diagnosis, const JobDiagnosis& job) {
  Json json{
      {"verdict", name_of(job.verdict)},
      {"findings", array_of(job.findings, finding_json)},
      {"slowdowns", array_of(job.pace.slowdowns, slowdown_json)},
      {"ranks", array_of(job.ranks, [&](const RankProcess& rank) { return rank_json(job, rank); })},
      {"world_size", job.world_size},
      {"backend", job.backend},
      {"torch_version", job.torch_version},
      {"waits", array_of(job.waits, wait_json)},
      {"unknowns", job.unknowns}};
  if (!job.test.empty()) json["test"] = job.test;
  if (job.proof)
    json["proof"] = {{"steps", job.proof->steps}, {"assumptions", job.proof->assumptions}};
  if (job.likely_deadlock) json["likely_deadlock"] = true;
  if (was_ended(job)) json["ranks_ended"] = true;
  if (has_recovered(diagnosis, job)) json["recovered"] = true;
  if (job.idle) json["idle_seconds"] = rounded(*job.idle, 10);
  return json;
}

}  // namespace

std::string json_text(const Json& json) {
  // ASCII only, so that no control or reordering character reaches a terminal.
  std::string text = json.dump(2, ' ', true, Json::error_handler_t::replace) + '\n';
  // CI runners obey "##[" anywhere in a line.
  for (auto at = text.find("##"); at != std::string::npos; at = text.find("##", at)) {
    text.replace(at + 1, 1, "\\u0023");
  }
  return text;
}

std::string render_top_json(const Report& report) {
  const JobDiagnosis& job = report.diagnosis.job;
  Json json{{"schema", schema_version}};
  json.update(job_json(report.diagnosis, job));
  for (std::size_t index = 0; index < job.ranks.size(); ++index) {
    Json& rank = json["ranks"][index];
    for (const char* always : {"step", "step_seconds", "waiting_share"})
      rank.emplace(always, Json());
    const auto [doing, location] = present_activity(job.ranks[index]);
    rank["doing"] = doing;
    if (location) rank["location"] = location_json(*location);
  }
  return json_text(json);
}

std::string render_json(const Report& report) {
  Json json{{"schema", schema_version}};
  const auto [time, host, command] = origin_of(report);
  if (!time.empty()) json["time"] = time;
  if (!host.empty()) json["host"] = host;
  if (!command.empty()) json["command"] = command;
  const auto convert = [&](const JobDiagnosis& job) { return job_json(report.diagnosis, job); };
  json.update(convert(report.diagnosis.job));
  json["other_jobs"] = array_of(report.diagnosis.other_jobs, convert);
  if (report.details != nullptr) json["details"] = details_json(*report.details);
  if (const std::vector<ProcessStack> stacks = process_stacks_of(report); !stacks.empty())
    json["stacks"] = array_of(stacks, process_stack_json);
  return json_text(json);
}

}  // namespace ddpdiag
