"""`diagnose` on traces whose steps have a closed form, and on public ones that are at hand."""

from pathlib import Path

import pytest
from builders import step_s
from traced_jobs import (
    BACKWARD,
    FORWARD,
    HEALTHY,
    HOP,
    LAYERS,
    TRANSFER,
    UPDATE,
    data_parallel,
    gloo_ring,
    mesh,
    pipeline,
)

CASES = Path(__file__).parent / "data/cases/diagnose"
DLRM = Path(__file__).parents[2] / "shared/data/jobs/dlrm-8-ranks"
SIZE_S, HEALTHY_S = 0.06, HEALTHY / 1e6


def written(gradtwin, traces, name="rank"):
    return [gradtwin.write(text, f"{name}-{rank}.json") for rank, text in enumerate(traces)]


def faults_of(answer):
    return [(cause["kind"], cause.get("rank")) for cause in answer["causes"] if cause["fault"]]


def test_a_healthy_job_pays_only_for_its_last_bucket(gradtwin):
    answer = gradtwin.json("diagnose", *written(gradtwin, data_parallel()))
    assert list(answer["step_time_s"].values()) == pytest.approx([HEALTHY_S] * 3, rel=1e-3)
    [cause] = answer["causes"]
    assert (cause["kind"], cause["fault"]) == ("exposed_communication", False)
    assert cause["cost_s"] == pytest.approx(TRANSFER / 1e6, rel=0.01)
    assert answer["answer"].startswith("The job is healthy")


@pytest.mark.parametrize("clocks", [0, 37_000])
@pytest.mark.parametrize("fault", ["slow_gpu", "slow_host", "input", "pause", "unequal_batches"])
def test_a_planted_fault_is_named_and_valued(gradtwin, fault, clocks):
    answer = gradtwin.json(
        "diagnose", *written(gradtwin, data_parallel(fault=fault, clocks=clocks))
    )
    cost_s = SIZE_S / 4 if fault == "pause" else SIZE_S  # in one of the four steps that are used
    assert faults_of(answer) == [(fault, 2)]
    assert answer["causes"][0]["cost_s"] == pytest.approx(cost_s, rel=0.01)
    times = {"measured": HEALTHY_S + cost_s, "replayed": HEALTHY_S + cost_s, "healthy": HEALTHY_S}
    assert answer["step_time_s"] == pytest.approx(times, rel=2e-3)
    assert max(answer["by_rank"], key=lambda row: row["late_s"])["rank"] == 2
    assert answer["by_rank"][1]["clock_offset_s"] == pytest.approx(clocks / 1e6, abs=1e-6)
    on_it_s = sum(span["seconds"] for span in answer["critical_path"] if span["rank"] == 2)
    assert on_it_s > SIZE_S + LAYERS * (FORWARD + BACKWARD) / 1e6 - 0.005


def test_a_ring_is_slow_only_beside_a_stated_link(gradtwin):
    """Six MB in 8 ms are 6 Gbit/s."""
    files = written(gradtwin, data_parallel())
    assert faults_of(gradtwin.json("diagnose", *files, "--link", "7Gbps")) == []
    assert faults_of(gradtwin.json("diagnose", *files, "--link=100Gbps")) == [("slow_link", None)]


@pytest.mark.parametrize(
    ("ends", "clocks", "rank"),
    [
        ([500_000, 600_000, 600_000, 500_000], 0, 2),
        ([600_000, 500_000, 500_000, 600_000], 0, 0),
        ([600_000] * 4, 0, None),
        ([500_000, 600_000, 600_000, 500_000], 2_000_000, None),
    ],
)
def test_gloos_slow_link_is_where_its_ring_ends_last(gradtwin, ends, clocks, rank):
    answer = gradtwin.json("diagnose", *written(gradtwin, gloo_ring(ends, clocks)), "--link=1Gbps")
    assert faults_of(answer) == [("slow_link", rank)]


def pass_of(rank, slow):
    return FORWARD * (3 if rank == slow else 1)


@pytest.mark.parametrize("slow", [None, 5, 2])
def test_a_mesh_on_gpus_with_groups_and_sends(gradtwin, slow):
    """Two stages of four replicas, and one micro-batch. Peers are global ranks."""

    def step_of(rank):
        pair, peer, own = (rank % 4, rank % 4 + 4), rank ^ 4, pass_of(rank, slow)
        send, receive = ([("send", peer)], pair), ([("recv", peer)], pair)
        passes = [own, send, receive, 2 * own] if rank < 4 else [receive, 3 * own, send]
        return [*passes, ("allreduce", tuple(range(rank & 4, (rank & 4) + 4)))]

    answer = gradtwin.json("diagnose", *written(gradtwin, mesh(step_of, 8)))
    healthy_s = (6 * FORWARD + 3 * HOP) / 1e6
    times = answer["step_time_s"]
    assert faults_of(answer) == ([("slow_gpu", slow)] if slow else [])
    assert [row["stage"] for row in answer["by_rank"]] == [0] * 4 + [1] * 4
    assert times["replayed"] == pytest.approx(healthy_s + bool(slow) * 6 * FORWARD / 1e6, rel=0.01)
    assert times["healthy"] == pytest.approx(healthy_s, rel=0.01)


def test_ring_attention_is_no_pipeline(gradtwin):
    def step_of(rank):
        shift = [("send", (rank + 1) % 4), ("recv", (rank - 1) % 4)], (0, 1, 2, 3)
        return [pass_of(rank, 2), shift] * 3 + [("allreduce", (0, 1, 2, 3))]

    answer = gradtwin.json("diagnose", *written(gradtwin, mesh(step_of, 4)))
    assert faults_of(answer) == [("slow_gpu", 2)]
    assert answer["step_time_s"]["healthy"] == pytest.approx(
        (3 * FORWARD + 4 * HOP) / 1e6, rel=0.01
    )


@pytest.mark.parametrize(
    "text", [pipeline([1, 2]), data_parallel(ranks=1)[0]], ids=["csv", "trace"]
)
def test_a_pipe_gives_what_its_file_does(gradtwin, text):
    of_file = gradtwin.json("diagnose", gradtwin.write(text, "input"), "-o", "twin")
    assert gradtwin.json("diagnose", "/dev/stdin", "-o", "twin", input=text) == of_file


def test_a_sample_says_what_it_cannot_show(gradtwin):
    files = written(gradtwin, data_parallel(fault="slow_gpu"))
    answer = gradtwin.json("diagnose", *files[:2])
    assert (answer["ranks"], answer["traced_ranks"], faults_of(answer)) == (4, 2, [])
    assert "healthy" not in answer["answer"]
    assert "2 of 4 ranks" in answer["warnings"][0]


def test_a_cut_off_trace_is_read_as_far_as_it_goes(gradtwin):
    traces = data_parallel(steps=8, fault="slow_gpu")
    traces[1] = traces[1][: len(traces[1]) * 7 // 10]
    answer = gradtwin.json("diagnose", *written(gradtwin, traces))
    assert faults_of(answer) == [("slow_gpu", 2)]
    assert answer["steps"] < 5
    assert "cut off" in answer["warnings"][0]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (data_parallel(ranks=8)[3], "of a job of 8 ranks"),
        (data_parallel(first_step=50)[3], "begins at step 50"),
        (data_parallel()[0], "this is rank 0"),
        (data_parallel(fault="slow_gpu")[3], "another job or run"),
    ],
    ids=["ranks", "steps", "twice", "run"],
)
def test_a_trace_that_does_not_belong_is_refused_by_name(gradtwin, other, message):
    files = written(gradtwin, [*data_parallel()[:3], other])
    error = gradtwin("diagnose", *files, "-o", "twin", status=2).stderr
    assert message in error
    assert "rank-3.json" in error
    assert not (files[0].parent / "twin").exists()


def test_the_twin_of_ddp_takes_other_links_replicas_and_compressors(gradtwin):
    answer = gradtwin.json("diagnose", *written(gradtwin, data_parallel()), "-o", "twin")
    assert answer["twin"]["form"] == "profile"

    def changed_s(*sets):
        return step_s(gradtwin.json("sim", "twin/scenario.yaml", *(f"--set={s}" for s in sets)))

    slower = "events=[{kind: bandwidth, node: all, share: 25%}]"
    bound_s = (LAYERS * (FORWARD + 4 * TRANSFER) + BACKWARD + UPDATE) / 1e6  # by the links
    assert changed_s() == pytest.approx(HEALTHY_S, rel=0.01)
    assert changed_s(slower) == pytest.approx(bound_s, rel=0.02)
    assert changed_s(slower, "compressor.kind=fp16") < 0.8 * bound_s
    longer_s = TRANSFER / 1e6 * ((15 / 16) / (3 / 4) - 1)
    assert changed_s("cluster.nodes.0.count=16") == pytest.approx(HEALTHY_S + longer_s, rel=0.01)


def test_a_twin_that_is_a_program_refuses_what_it_cannot_show(gradtwin):
    rows = ["rank,step,operation,start,end,bytes"]
    for rank in range(2):
        for step in range(3):
            rows.append(f"{rank},{step},forward,{step * 3},{step * 3 + 2},")
            rows.append(f"{rank},{step},all-to-all,{step * 3 + 2},{step * 3 + 3},1000000000")
    gradtwin("diagnose", gradtwin.write("\n".join(rows), "timers.csv"), "-o", "twin")
    slower = "--set=events=[{kind: bandwidth, node: all, share: 25%}]"
    assert step_s(gradtwin.json("sim", "twin/scenario.yaml", slower)) == pytest.approx(6, rel=0.01)
    for change in ("compressor.kind=fp16", "cluster.nodes.0.count=4", "parallel.zero=3"):
        error = gradtwin("sim", "twin/scenario.yaml", "--set", change, status=2).stderr
        assert "program" in error
    typed = (gradtwin.folder / "twin/scenario.yaml").read_text() + "compressor: {kind: fp16}\n"
    assert (
        "cannot change"
        in gradtwin("sim", gradtwin.write(typed, "twin/typed.yaml"), status=2).stderr
    )


@pytest.mark.parametrize("steps", [1, 4])
def test_a_heavy_stage_and_the_bubble(gradtwin, steps):
    """GPipe takes the sum of the stages, and the heaviest for each further micro-batch."""
    answer = gradtwin.json(
        "diagnose", gradtwin.write(pipeline([8, 8, 8, 16], steps=steps), "timers.csv")
    )
    times = {"measured": 3 * (40 + 7 * 16), "replayed": 3 * (40 + 7 * 16), "healthy": 3 * 11 * 10}
    assert answer["step_time_s"] == pytest.approx({k: v / 1e3 for k, v in times.items()}, rel=1e-3)
    assert [row["late_s"] for row in answer["by_rank"]] == pytest.approx([0, 0, 0, 0.192])
    heavy, bubble = answer["causes"]
    assert (heavy["kind"], heavy["stage"]) == ("stage_imbalance", 3)
    assert (bubble["kind"], bubble["cost_s"]) == ("pipeline_bubble", pytest.approx(0.09, rel=1e-3))


def test_unequal_batches_are_evened_whichever_rank_opens_a_step(gradtwin):
    """Ranks take turns at a pass of 3 s, while the others take 1 s. Their mean is 2 s."""
    rows = ["rank,step,operation,start,end"]
    for step in range(9):
        for rank in range(4):
            end = 0.5 + (3 if (rank + step) % 2 else 1)
            rows.append(f"{rank},{step},all-gather,{0.001 * (rank != step % 3)},0.5")
            rows.append(f"{rank},{step},forward,0.5,{end}")
            rows.append(f"{rank},{step},all-reduce,{end},4")
    answer = gradtwin.json("diagnose", gradtwin.write("\n".join(rows), "timers.csv"))
    assert faults_of(answer) == [("unequal_batches", None)]
    assert answer["step_time_s"]["healthy"] == pytest.approx(3, rel=1e-3)


def test_the_twin_of_a_pipeline_takes_another_schedule(gradtwin):
    gradtwin("diagnose", gradtwin.write(pipeline([10] * 4), "timers.csv"), "-o", "twin")
    interleaved = gradtwin.json("sim", "twin/scenario.yaml", "--set=parallel.schedule=interleaved")
    assert step_s(interleaved) == pytest.approx(0.03 * (8 + 3 / 2), rel=0.01)


def test_times_that_make_no_twin_are_refused_by_the_tables_name(gradtwin):
    path = gradtwin.write(pipeline([0, 1e6]), "timers.csv")
    assert (
        "timers.csv:1:1: error: these times make no"
        in gradtwin("diagnose", path, "-o", "twin", status=2).stderr
    )


def test_a_slow_link_between_stages(gradtwin):
    table = pipeline([10] * 4, micro_batches=1, sends=[1, 1, 21])
    answer = gradtwin.json("diagnose", gradtwin.write(table, "timers.csv"))
    assert faults_of(answer) == [("slow_link", 3)]
    assert answer["step_time_s"]["healthy"] == pytest.approx(0.126, rel=1e-3)


def test_a_table_as_a_spreadsheet_saves_it(gradtwin):
    table = pipeline([8.5, 8, 8, 16])
    header = "Timers of run 7\n\nRank;Stage;Iteration;Op type;Start (ms);End (ms)\n"
    saved = header + table.split("\n", 1)[1].replace(",", ";").replace(".", ",").upper()
    clean, other = (gradtwin.json("diagnose", gradtwin.write(t, "t.csv")) for t in (table, saved))
    assert other == clean


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rank,operation,start\n0,forward,1\n", "1:1: error: there is no column 'end'"),
        ("rank,op,start,end\n0,forward,1,2\n0,forward,2,x\n", "3:13: error: end: 'x'"),
        ("rank,op,start,end\n0,forward,3,2\n", "2:1: error: the operation ends before"),
        ("PAR1\x15\x04", "a Parquet file"),
        ("SQLite format 3\0", "an SQLite database"),
        ("[2025-12-18] iteration 1/50 | elapsed time per iteration (ms): 16178.0", "'s log"),
    ],
)
def test_bad_input(gradtwin, text, message):
    assert message in gradtwin("diagnose", gradtwin.write(text, "input"), status=2).stderr


def test_the_report_has_the_answer_and_its_figures(gradtwin):
    files = written(gradtwin, data_parallel(fault="slow_gpu"))
    answer = gradtwin.json("diagnose", *files, "-o", "twin")
    gradtwin("report", "twin", "-o", "again.html")
    page = (files[0].parent / "twin/report.html").read_text()
    assert answer["answer"] in page
    assert page.count("<svg") == 4
    assert (files[0].parent / "again.html").read_text().count("<rect") == page.count("<rect")


def test_a_step_time_alone_gives_causes_that_would_each_explain_it(gradtwin):
    case = CASES / "slower-than-predicted.yaml"
    answer = gradtwin.json("sim", case, "--explain")["diagnosis"]
    assert answer == gradtwin.json("diagnose", case)
    assert "mock data" in answer["test"]
    sizes = {cause["kind"]: cause["size"] for cause in answer["causes"]}
    slow = f"--set=events=[{{kind: slowdown, rank: 0, factor: {sizes['slow_gpu']}}}]"
    assert step_s(gradtwin.json("sim", case, slow)) == pytest.approx(19.4, rel=0.02)
    as_predicted = f"--set=measured.step_time={answer['step_time_s']['predicted']}s"
    assert gradtwin.json("diagnose", case, as_predicted)["causes"] == []


def test_micro_batches_that_take_turns_are_one_model(gradtwin):
    imported = gradtwin.json("import", CASES / "four-micro-batches.json", "-o", "model.yaml")
    assert imported["parameters"] == 6_291_456
    assert imported["forward_s"] == pytest.approx(0.04, rel=0.01)


@pytest.mark.skipif(not DLRM.exists(), reason="the public traces are not beside the checkout")
def test_ranks_that_only_wait_are_not_slow(gradtwin):
    answer = gradtwin.json("diagnose", DLRM)
    times = answer["step_time_s"]
    assert times["replayed"] == pytest.approx(times["measured"], rel=0.02)
    assert faults_of(answer)[0] == ("slow_host", 7)
    imported = gradtwin.json("import", *sorted(DLRM.glob("*.gz")), "-o", "model.yaml")
    for event in imported["events"]:
        trace = gradtwin.write("", "unused").parent / event["trace"]
        assert float(trace.read_text().split(",")[-1]) == pytest.approx(1, abs=0.1)
