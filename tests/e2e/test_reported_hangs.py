"""Mechanisms from public bug reports: each must give the right cause, rank and line."""

import ast
import json
import re
import sys
from pathlib import Path

import pytest
from harness import DDPDIAG, Command

HERE = Path(__file__).parent
SCRIPT = HERE / "reported_hangs/hangs.py"
SKIPPED = "skipped-collective"

# The report that describes the mechanism, the function that rewrites it, the cause, the culprit.
HANGS = [
    ("pytorch#54059", "validate_on_one_rank_with_gradients", SKIPPED, 0),
    ("pytorch#143647", "evaluate_before_training_on_one_rank", SKIPPED, 0),
    ("pytorch#137268", "log_images_in_eval_mode_on_one_rank", SKIPPED, 0),
    ("pytorch#38174", "join_with_a_collective_in_forward", "uneven-steps", 2),
    ("pytorch#74944", "empty_batch_skips_the_synchronised_layer", SKIPPED, 1),
    ("pytorch#75147", "worker_forked_while_a_thread_logs", "fork-after-init", 2),
    ("pytorch#7896", "thread_pool_inherited_by_a_fork", "fork-after-init", 1),
    ("pytorch#132696", "subgroup_member_sleeps", "rank-blocked", 2),
    ("pytorch#196968", "barrier_in_finally_hides_an_exception", "rank-exited", 1),
    ("lightning#11242", "uneven_shards_without_a_last_barrier", "uneven-steps", 1),
    ("lightning#18148", "rank_zero_hook_reads_a_broadcast_property", SKIPPED, 0),
    ("lightning#16417", "rank_zero_callback_reduces_a_metric", SKIPPED, 0),
    ("lightning#19045", "checkpoint_chosen_by_an_unsynchronised_metric", SKIPPED, 1),
    ("lightning#5319", "checkpoint_folder_unset_on_one_rank", SKIPPED, 2),
    ("lightning#19604", "metrics_reduced_in_another_order", "collective-mismatch", 0),
    ("accelerate#2690", "everyone_waits_but_the_saver", SKIPPED, 0),
    ("accelerate#1752", "extra_wait_leaves_one_rank_a_step_behind", SKIPPED, 0),
    ("transformers#31532", "progress_bar_counts_on_one_rank", SKIPPED, 0),
    ("accelerate#3250", "state_dict_gathered_on_the_main_rank", SKIPPED, 0),
    ("accelerate#3380", "early_stopping_on_the_local_loss", "uneven-steps", 2),
    ("deepspeed#860", "generation_ends_at_different_lengths", SKIPPED, 0),
    ("deepspeed#5008", "expert_without_tokens_skips_its_reduction", "collective-mismatch", 1),
    ("deepspeed#4966", "expert_without_tokens_under_ddp", "unused-parameters", 1),
    ("deepspeed-examples#344", "checkpoint_saved_by_one_rank", SKIPPED, 0),
    ("deepspeed#5205", "cache_lock_polled_at_exit", "rank-blocked", 1),
    ("megatron-lm#4745", "stage_without_such_layers_returns_early", SKIPPED, 0),
    ("neuron_sp#51", "first_stage_reduces_embeddings_over_everyone", SKIPPED, 0),
    ("pytorch#44353", "batch_skipped_after_running_out_of_memory", "uneven-steps", 1),
    ("lightning#6430", "handler_saves_a_checkpoint_and_raises_again", "rank-exited", 1),
    ("nemo-automodel#2468", "microbatch_without_anchors_is_passed_over", "uneven-steps", 2),
    ("opentslm#49", "gradients_averaged_by_hand_where_they_exist", SKIPPED, 1),
    ("funasr#2317", "one_rank_is_validating_already", "uneven-steps", 1),
    ("bergson#249", "tracker_never_answers_before_a_new_group", "rank-blocked", 0),
    ("composer#1690", "one_rank_halves_its_microbatches", "uneven-steps", 2),
    ("ms-swift#10183", "sample_without_audio_skips_a_sharded_tower", SKIPPED, 2),
]


def blamed_lines(function):
    """The marked lines of the function, and of the module's definitions that it names."""
    text = SCRIPT.read_text()
    definitions = {node.name: node for node in ast.parse(text).body if hasattr(node, "name")}
    names = {node.id for node in ast.walk(definitions[function]) if isinstance(node, ast.Name)}
    return {
        number
        for name in {function, *(names & definitions.keys())}
        for number in range(definitions[name].lineno, definitions[name].end_lineno + 1)
        if text.splitlines()[number - 1].endswith("# blamed")
    }


@pytest.mark.parametrize("report,function,cause,culprit", HANGS, ids=[row[1] for row in HANGS])
def test_a_reported_hang_is_explained(tmp_path, report, function, cause, culprit):
    job = [sys.executable, HERE / "fork_ranks.py", "--job", 3, f"'{SCRIPT}' {function}"]
    # A slow machine stalls too, so only a hang that no graph can prove gets a timer.
    stall = ["--stall", 12] if cause == "rank-blocked" or "fork" in cause else []
    with Command([DDPDIAG, "run", "--kill", *stall, "--out", "out", "--", *job], tmp_path) as run:
        assert run.wait() != 0
        finding = json.loads((tmp_path / "out/report.json").read_text())["findings"][0]

        assert (finding["cause"], finding["culprit_ranks"]) == (cause, [culprit]), report
        assert {place["line"] for place in finding["locations"]} & blamed_lines(function)


# The function, the cause, the culprits, what the finding says, and what it must not.
STORIES = [
    ("cut_graph", "uneven-steps", [1], "graph was cut", "without a backward"),
    ("wrong_group", "order-cycle", [2], "in group 0, where rank 0 called it in group 1", "skipped"),
    ("more_layers", "group-creation-mismatch", [0], "rank 0 gave DDP another", "that exception"),
    ("wider_layer", "group-creation-mismatch", [2], "rank 2 gave DDP another", "that exception"),
    ("handler_that_logs", "uneven-steps", [1], "printed ValueError", "that exception"),
    ("extra_call_in_a_pipeline", SKIPPED, [1], "only rank 1 called barrier", "microbatches"),
    ("generation_loop", "uneven-steps", [1], "rank 1 left the loop", "DistributedSampler"),
    ("batches_that_cross", "order-cycle", [0, 1, 2], "each send of a batch", "post both with"),
    ("full_pipe", "rank-blocked", [1], "writing to a full pipe", "what should wake"),
    ("zmq_receive", "rank-blocked", [1], "zmq receive", "system call"),
    ("traceback_in_a_log_file", "rank-blocked", [1], "sleeping", "OldError"),
]


@pytest.mark.parametrize("name,cause,culprits,says,never", STORIES, ids=[row[0] for row in STORIES])
def test_the_story_is_true(tmp_path, name, cause, culprits, says, never):
    script = SCRIPT.with_name("stories.py")
    job = [sys.executable, HERE / "fork_ranks.py", "--job", 3, f"'{script}' {name}"]
    stall = ["--stall", 5] if cause == "rank-blocked" else []
    with Command([DDPDIAG, "run", "--kill", *stall, "--out", "out", "--", *job], tmp_path) as run:
        assert run.wait() != 0
        finding = json.loads((tmp_path / "out/report.json").read_text())["findings"][0]

        assert (finding["cause"], finding["culprit_ranks"]) == (cause, culprits)
        assert says in json.dumps(finding)
        assert never not in json.dumps(finding)


def test_lookalikes_get_no_finding(tmp_path):
    script = SCRIPT.with_name("lookalikes.py")
    names = [node.name for node in ast.parse(script.read_text()).body if hasattr(node, "name")][1:]
    job = [sys.executable, HERE / "fork_ranks.py"]
    for name in names:
        job += ["--job", 3, f"'{script}' {name}"]
    with Command([DDPDIAG, "run", "--kill", "--out", "out", "--", *job], tmp_path) as run:
        assert run.wait() == 0
        # The first job does stand in a circle until its timeout, which a look may or may not meet.
        notice = r"ddpdiag: STALLED.*?has set a timeout.*?ddpdiag: the job is moving again"
        assert "ddpdiag:" not in re.sub(notice, "", run.output(), count=1, flags=re.S)
        report = json.loads((tmp_path / "out/report.json").read_text())
        jobs = [(one["verdict"], one["findings"]) for one in (report, *report["other_jobs"])]
        assert jobs == [("healthy", [])] * len(names)
