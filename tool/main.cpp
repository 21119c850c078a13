// The command line. CLI11 is slow to compile, so only this file includes it: each command has an
// options struct and one function in commands/.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <functional>
#include <memory>

#include "tool/commands/attach.h"
#include "tool/commands/chosen_ranks.h"
#include "tool/commands/collect.h"
#include "tool/commands/doctor.h"
#include "tool/commands/env.h"
#include "tool/commands/exit_status.h"
#include "tool/commands/report.h"
#include "tool/commands/run.h"
#include "tool/commands/top.h"
#include "tool/report/formats.h"
#include "tool/report/tell.h"
#include "tool/run/command.h"
#include "tool/system/version.h"
#include "tool/text/quoting.h"

namespace ddpdiag {
namespace {

struct Command {
  CLI::App* app;
  std::function<int()> run;
  int error_status = exit_error;  // For a bad flag, and for an Error that `run` throws.
};

// CLI11's own range check lets "nan" through, and its messages name C++ types.
template <class Number>
CLI::Validator number_in(Number low, Number high, const std::string& expected) {
  const auto check = [=](const std::string& text) {
    Number value{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    const bool valid = error == std::errc{} && end == text.data() + text.size() && value >= low &&
                       value <= high && !(text.size() > 1 && text[0] == '0' && text[1] != '.');
    return valid ? std::string{} : fmt::format("\"{}\" is not {}", text, expected);
  };
  return {check, ""};
}

void add_pids(CLI::App& app, std::vector<int>& pids, const std::string& help) {
  app.add_option("PID", pids, help)->type_name("")->check(number_in(1, 1 << 30, "a process id"));
}

void add_watch(CLI::App& app, Seconds& watch) {
  app.add_option("--watch", watch, "How long to watch for progress (default 3)")
      ->type_name("SECONDS")
      ->check(number_in(0.0, 86400.0, "a number of seconds from 0 to 86400"));
}

void add_allow_idle(CLI::App& app, bool& allow_idle) {
  app.add_flag("--allow-idle", allow_idle,
               "For servers: ranks that wait for their next request are no stall");
}

void add_ranks(CLI::App& app, RankSet& ranks) {
  const auto add = [&ranks](const std::vector<std::string>& lists) {
    try {
      for (const std::string& list : lists) ranks.insert(parse_rank_list(list));
    } catch (const Error& error) {
      throw CLI::ValidationError{"--rank", error.what()};
    }
  };
  app.add_option_function<std::vector<std::string>>(
         "--rank", add, "Add these ranks' calls, values, threads and workers: 3, or 2,3 to compare")
      ->type_name("LIST")
      ->allow_extra_args(false);
}

void add_output_options(CLI::App& app, auto& options) {
  add_ranks(app, options.ranks);
  app.add_option("--format", options.format, "What to print (default text)")
      ->type_name("NAME")
      ->check(CLI::IsMember(format_names()));
  app.add_option("--out", options.out, "Also leave the reports here")->type_name("DIR");
  app.add_flag("--verbose", options.verbose, "Add every wait and the ranks' stacks");
}

void add_cluster_options(CLI::App& app, ClusterOptions& cluster) {
  const auto add = [&](const char* name, auto& value, const char* type, const char* help) {
    return app.add_option(name, value, help)->type_name(type)->group("Across hosts");
  };
  auto* hosts =
      add("--hosts", cluster.hosts, "LIST", "Ask these hosts through ssh: a,b,gpu[01-16]");
  add("--hostfile", cluster.hostfile, "FILE", "The same, one host a line")->excludes(hosts);
  auto* slurm = add("--slurm", cluster.slurm_job, "JOBID", "Ask this job's nodes through srun");
  auto* k8s = add("--k8s", cluster.k8s_selector, "SELECTOR", "Ask these pods through kubectl");
  k8s->excludes(slurm);
  add("--namespace", cluster.k8s_namespace, "NAME", "The pods' namespace")->needs(k8s);
  app.add_flag("--mpi", cluster.mpi, "Ask through mpirun: the given hosts, or its own")
      ->group("Across hosts")
      ->excludes(slurm, k8s);
  add("--via", cluster.via, "COMMAND", "Ask through this, as in 'ssh -J gate {host}'");
  add("--remote-ddpdiag", cluster.remote_program, "PATH", "Where ddpdiag is on the hosts");
  add("--timeout", cluster.timeout, "SECONDS", "A host's time beyond its watch (default 30)")
      ->check(number_in(0.001, 86400.0, "a positive number of seconds"));
  add("--parallel", cluster.parallel, "N", "Hosts to ask at once (default 256)")
      ->check(number_in(1, 65536, "a number from 1 to 65536"));
}

Command add_run(CLI::App& parent) {
  const auto options = std::make_shared<RunOptions>();
  CLI::App& app =
      *parent.add_subcommand("run", "Run a command, and explain its hangs, crashes and slowdowns");
  app.add_option_function<Seconds>(
         "--stall", [=](Seconds stall) { options->stall = stall; },
         "Report a job that makes no progress for this long (default 60)")
      ->type_name("SECONDS")
      ->check(number_in(0.001, 1e9, "a positive number of seconds"));
  auto* kill =
      app.add_flag("--kill", options->kill,
                   "End a deadlock at once, and a stall after --stall (default 30 minutes)");
  app.add_flag("--kill-ranks", options->kill_ranks,
               "The same, but end only the ranks, so that their launcher restarts them or goes on")
      ->excludes(kill);
  app.add_option("--grace", options->grace,
                 "How long a kill waits for files being written, or a recovery (default 300)")
      ->type_name("SECONDS")
      ->check(number_in(0.0, 1e9, "a number of seconds"));
  auto* on_hang = app.add_option("--on-hang", options->on_hang,
                                 "Run this through sh once for each hang, before any kill")
                      ->type_name("COMMAND");
  app.add_option("--on-hang-limit", options->on_hang_limit,
                 "End that command after this long (default 30)")
      ->type_name("SECONDS")
      ->check(number_in(0.001, 1e9, "a positive number of seconds"))
      ->needs(on_hang);
  add_allow_idle(app, options->allow_idle);
  app.add_flag("--strict", options->strict, "Exit with 1 if the command succeeds with a finding");
  app.add_flag("--verbose", options->verbose, "Add every wait and the ranks' stacks");
  app.add_option("--out", options->out, "Always leave the reports here")->type_name("DIR");
  app.add_option("--metrics", options->metrics,
                 "Keep the verdict and the pace here, for Prometheus")
      ->type_name("FILE");
  app.add_option("COMMAND", options->command, "The command and its arguments, after --")
      ->type_name("");
  app.positionals_at_end();
  app.footer(R"(Examples:
  ddpdiag run -- torchrun --nproc-per-node 4 train.py
  ddpdiag run --kill-ranks --stall 120 --out hang -- pytest tests/
  ddpdiag run --kill-ranks --on-hang ./tell-me.sh -- torchrun --max-restarts 3 train.py)");
  return {&app, [=] { return run_command(*options); }, exit_own_error};
}

Command add_attach(CLI::App& parent) {
  const auto options = std::make_shared<AttachOptions>();
  CLI::App& app = *parent.add_subcommand("attach", "Explain a job that is already running");
  add_pids(app, options->pids, "Its launcher, a rank or a worker (none: list this host's jobs)");
  add_watch(app, options->watch);
  add_allow_idle(app, options->allow_idle);
  add_output_options(app, *options);
  add_cluster_options(app, options->cluster);
  app.footer(R"(Examples:
  ddpdiag attach
  ddpdiag attach 4242
  ddpdiag attach --rank 3 4242
  ddpdiag attach --watch 30 --out hang 4242
  ddpdiag attach --slurm 1234567
  ddpdiag attach --hosts node1,node2

Exit status: 0 healthy, 1 a finding, 2 an error, 3 too little could be seen.)");
  return {&app, [=] { return attach_command(*options); }};
}

Command add_top(CLI::App& parent) {
  const auto options = std::make_shared<TopOptions>();
  CLI::App& app = *parent.add_subcommand("top", "Watch a job's ranks live, the slowest first");
  add_pids(app, options->pids, "Its launcher, a rank or a worker (default: this host's job)");
  app.add_flag("--once", options->once, "Print one frame after 3 seconds, and exit");
  add_allow_idle(app, options->allow_idle);
  app.add_option("--format", options->format, "What to print (default text); json implies --once")
      ->type_name("NAME")
      ->check(CLI::IsMember({"text", "json"}));
  app.footer(R"(Examples:
  ddpdiag top
  ddpdiag top --once --format json 4242

The arrow keys and Enter open a rank, ? lists the keys, and q leaves.)");
  return {&app, [=] { return top_command(*options); }};
}

Command add_collect(CLI::App& parent) {
  const auto options = std::make_shared<CollectOptions>();
  CLI::App& app = *parent.add_subcommand("collect", "Print this host's snapshot for `report`");
  add_pids(app, options->pids, "Any process of a job (default: every job on this host)");
  app.add_option("--slurm", options->slurm_job,
                 "Only the processes of these Slurm jobs, separated by commas")
      ->type_name("JOBID")
      ->excludes("PID");
  add_watch(app, options->watch);
  app.footer(R"(Example:
  for host in node1 node2; do ssh $host ddpdiag collect > $host.json & done; wait
  ddpdiag report node1.json node2.json)");
  return {&app, [=] { return collect_command(*options); }};
}

Command add_doctor(CLI::App& parent) {
  const auto options = std::make_shared<DoctorOptions>();
  CLI::App& app = *parent.add_subcommand("doctor", "Check what ddpdiag will be able to see here");
  app.add_option("--python", options->python, "The job's Python (default python3)")
      ->type_name("PATH");
  app.footer(R"(Example:
  ddpdiag doctor --python .venv/bin/python)");
  return {&app, [=] { return doctor_command(*options); }};
}

Command add_env(CLI::App& parent) {
  CLI::App& app = *parent.add_subcommand("env", "Print what makes a script record without `run`");
  app.footer(R"sh(Example:
  eval "$(ddpdiag env)"
  torchrun --nproc-per-node 4 train.py)sh");
  return {&app, env_command};
}

Command add_report(CLI::App& parent) {
  const auto options = std::make_shared<ReportOptions>();
  CLI::App& app = *parent.add_subcommand(
      "report", "Explain a job from its bundle, rings, dumps, logs or cores");
  app.add_option("PATH", options->paths,
                 "A file, folder or archive, also of dmesg or nvidia-smi -q; - is standard input")
      ->type_name("")
      ->required();
  app.add_option("--sysroot", options->sysroot, "For cores: where the job's / can be found here")
      ->type_name("DIR")
      ->check(CLI::ExistingDirectory.description(""));
  add_output_options(app, *options);
  app.footer(R"(Examples:
  ddpdiag report hang/
  ddpdiag report --rank 2,3 hang/
  ddpdiag report hang-*/
  ddpdiag report --out hang/ core.*
  ddpdiag report ~/.cache/torch/comm_lib_trace_rank_* slurm-4242.out)");
  return {&app, [=] { return report_command(*options); }};
}

int fail(std::string_view message, int status) {
  tell(message);
  return status;
}

int dispatch(CLI::App& app, const std::vector<Command>& commands, int argc, char** argv) {
  const auto chosen = [&] {
    return std::find_if(commands.begin(), commands.end(),
                        [](const Command& command) { return command.app->parsed(); });
  };
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    if (chosen() == commands.end()) {
      return fail(fmt::format("\"{}\" is not a command. See ddpdiag --help.", argv[1]), exit_error);
    }
    return fail(fmt::format("{}. See ddpdiag {} --help.", error.what(), chosen()->app->get_name()),
                chosen()->error_status);
  }
  if (chosen() == commands.end()) {
    write_all(STDERR_FILENO, app.help());
    return exit_error;
  }
  try {
    return chosen()->run();
  } catch (const std::bad_alloc&) {
    return fail("out of memory.", chosen()->error_status);
  } catch (const std::exception& error) {
    return fail(error.what(), chosen()->error_status);
  }
}

}  // namespace
}  // namespace ddpdiag

int main(int argc, char** argv) try {
  using namespace ddpdiag;
  CLI::App app{"Explains why a distributed PyTorch job hangs or is slow.", "ddpdiag"};
  app.set_version_flag("--version", std::string{"ddpdiag "} + build_version);
  app.require_subcommand(0, 1);
  const std::vector<Command> commands{
      add_run(app),     add_attach(app), add_top(app), add_report(app),
      add_collect(app), add_doctor(app), add_env(app),
  };
  app.footer(R"(Examples:
  ddpdiag run -- torchrun --nproc-per-node 4 train.py
  ddpdiag attach 4242)");
  return dispatch(app, commands, argc, argv);
} catch (const std::exception& error) {
  return ddpdiag::fail(error.what(), ddpdiag::exit_error);
}
