import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from dcabench import store
from dcabench.analysis.comparison import Thresholds, compare, judge_pair, judge_runs
from dcabench.analysis.comparison_tables import as_markdown, as_text
from dcabench.analysis.metrics import PEAK, TIME
from dcabench.compare import compare_runs, main
from dcabench.core.errors import UsageError
from dcabench.core.records import Call, Memory, Notice, NoticeKind
from made_up_runs import (
    BUSY,
    LEAK,
    MACHINE,
    MIB,
    REMEMBERS,
    make_accounted,
    make_failure,
    make_field,
    make_point,
    make_record,
    make_run,
    make_sweep,
)

LIMITS = Thresholds(time=10, memory=10, operations=2, accuracy=0.5)
STEADY = np.array([0.0099, 0.01, 0.01, 0.0101])
POINT, OTHER = make_point(), make_point(candidates=8)


def memory(mebibytes, gpu=None, source="VmHWM"):
    return Memory(host_peak_bytes=int(mebibytes * MIB), host_source=source, gpu_peak_bytes=gpu)


def judged(old, new):
    return judge_runs(make_run(old), make_run(new), LIMITS, machine_independent=False)


def changes(comparison):
    return {f.quantity: f.verdict for f in comparison.findings if f.verdict != "same"}


def words(text):
    return " ".join(text.split())


@pytest.fixture
def save(tmp_path):
    def save(name, run):
        store.save_manifest(tmp_path / name, run.manifest)
        for record in run.records:
            store.save_record(tmp_path / name, record)
        return str(tmp_path / name)

    return save


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        (STEADY, STEADY * 1.08, "same"),
        (STEADY, STEADY * 1.15, "unclear"),  # separate runs drift by as much
        (STEADY, STEADY / 1.15, "unclear"),
        (STEADY, STEADY * 1.3, "regression"),
        (STEADY, STEADY / 1.3, "improvement"),
        ([0.01, 0.0101], [0.014, 0.0141], "unclear"),
        (STEADY, [0.009, 0.01, 0.013, 0.02], "unclear"),
        (STEADY, [0.015, 0.015, 0.015, 0.09], "regression"),  # one disturbed process hides nothing
        ([0.01, 0.011], [0.015, 0.017], "regression"),  # a quick run
        ([0.01], [0.015], "regression"),
        ([0.01], [0.011], "same"),
        ([[0.01, 0.01, 0.02]], [[0.015] * 3], "unclear"),
        ([[0.01, 0.01, 0.02]] * 4, [[0.02] * 3] * 4, "regression"),  # by the interval alone
    ],
)
def test_time_is_judged_on_the_samples(old, new, verdict):
    comparison = judged([make_record(seconds=old)], [make_record(seconds=new)])
    assert comparison.findings[0].verdict == verdict
    assert comparison.passed == (verdict != "regression")


def loaded(wall, processor, notices=(BUSY,)):
    record = make_record(seconds=wall, notices=list(notices))
    timings = [replace(t, cpu_s=processor and 2 * processor) for t in record.timings]
    return replace(record, timings=timings)


@pytest.mark.parametrize(
    ("new", "verdict"),
    [
        (loaded([0.02, 0.027], 0.011), "unclear"),  # it only waited for a processor
        (loaded([0.015, 0.016], 0.015), "unclear"),
        (loaded([0.02, 0.05], 0.02), "regression"),
        (loaded([0.02, 0.021], None), "regression"),
        (loaded([0.02, 0.021], 0.01, notices=()), "regression"),  # it sleeps
        (loaded([0.01, 0.0101], 0.02), "same"),
    ],
)
def test_a_busy_machine_is_not_taken_for_a_regression(new, verdict):
    old = loaded([0.01, 0.0101], 0.01, notices=())
    assert judged([old], [new]).findings[0].verdict == verdict


@pytest.mark.parametrize(("drift", "busy"), [(0.06, False), (0.1, True)])
def test_quick_runs_of_unchanged_code_rarely_fail_and_a_twofold_slowdown_does(drift, busy):
    random = np.random.default_rng(0)

    def run(factor):
        level = 0.01 * factor * random.lognormal(0, drift)
        return [
            make_record(
                make_point(candidates=size),
                seconds=level * random.lognormal(0, 0.12, 2),
                notices=[BUSY] * busy,
            )
            for size in range(5, 12)
        ]

    assert sum(not judged(run(1), run(1)).passed for _ in range(200)) <= 10
    assert sum(not judged(run(1), run(2)).passed for _ in range(100)) >= 95


def test_noise_rarely_fails_and_a_slowdown_rarely_passes():
    random = np.random.default_rng(0)

    def failures(factor):
        def record(scale):
            drift = random.lognormal(0, 0.08, (4, 1))
            return make_record(seconds=0.01 * scale * drift * random.lognormal(0, 0.03, (4, 3)))

        return sum(not judged([record(1)], [record(factor)]).passed for _ in range(300))

    assert failures(1) <= 2
    assert failures(1.5) >= 290


@pytest.mark.parametrize(
    ("field", "old", "new", "expected"),
    [
        ("memory", memory(100), memory(110), {}),
        ("memory", memory(100), memory(111), {"peak_memory_bytes": "regression"}),
        ("memory", memory(100), memory(80), {"peak_memory_bytes": "improvement"}),
        ("memory", memory(0), memory(0.9), {}),
        ("memory", memory(0), memory(1.1), {"peak_memory_bytes": "regression"}),
        ("memory", memory(1, 1000), memory(1, 1200), {"gpu_peak_bytes": "regression"}),
        (
            "memory",
            memory(9),
            memory(9, source="memory-profiler"),
            {"peak_memory_bytes": "missing"},
        ),
        ("memory", memory(9), None, {"peak_memory_bytes": "missing"}),
        ("flops_per_doc", 1e6, 1.03e6, {"flops_per_doc": "regression"}),
        ("flops_per_doc", None, 1e6, {"flops_per_doc": "new"}),
        ("accuracy", 0.9, 0.895, {}),
        ("accuracy", 0.9, 0.89, {"accuracy": "regression"}),
        ("accuracy", 0.9, 0.91, {"accuracy": "improvement"}),
        ("accuracy", 0.9, None, {"accuracy": "missing"}),
        ("timings", make_record().timings, [], {"seconds_per_doc": "missing"}),
    ],
)
def test_each_quantity_has_its_threshold(field, old, new, expected):
    comparison = judged([make_record(**{field: old})], [make_record(**{field: new})])
    assert changes(comparison) == expected
    assert comparison.passed == set(expected.values()).isdisjoint({"regression", "missing"})


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ("ok", None, "missing"),
        ("ok", "oom", "failed"),
        ("ok", "timeout", "failed"),
        ("error", "error", "failed"),
        (None, "error", "failed"),
        ("timeout", "oom", "failed"),
        ("oom", "oom", "limit"),
        (None, "timeout", "limit"),
        (None, "ok", "new"),
        ("oom", "ok", "improvement"),
    ],
)
def test_points_that_are_missing_or_failed(old, new, verdict):
    def records(status):
        other = make_record(OTHER) if status == "ok" else make_failure(OTHER, status)
        return [make_record(), other] if status else [make_record()]

    comparison = judged(records(old), records(new))
    assert changes(comparison) == {"status": verdict}
    assert comparison.passed == (verdict not in ("missing", "failed"))


def test_an_unfinished_new_run_fails_and_an_empty_old_one_is_refused():
    whole = make_run([make_record()])
    empty = replace(whole, records=[])
    assert not judge_runs(whole, empty, LIMITS, machine_independent=False).passed
    with pytest.raises(UsageError, match="has finished"):
        judge_runs(empty, whole, LIMITS, machine_independent=False)


@pytest.mark.parametrize(
    ("manifest", "record", "named"),
    [
        ({"seed": 1}, {}, "seed: 0 against 1"),
        ({"split": "dev"}, {}, "split: test against dev"),
        ({"workload_hash": "ff"}, {}, "data hash: 0123abcd against ff"),
        ({}, {"settings": {"hops": 1}}, "dca's hops: 2 against 1"),
        ({}, {"calls": [Call(documents=1, mentions=1, candidates=5)]}, "documents: 2 against 1"),
        ({}, {"point": make_point(threads=2)}, "threads: 1 against 2"),
    ],
)
@pytest.mark.parametrize("independent", [False, True])
def test_different_work_is_refused(manifest, record, named, independent):
    old = make_record(settings={"hops": 2})
    new = make_run([replace(old, **record)])
    new = replace(new, manifest=replace(new.manifest, **manifest))
    with pytest.raises(UsageError, match=named):
        judge_runs(make_run([old]), new, LIMITS, machine_independent=independent)


def test_what_may_explain_a_change_is_noted():
    new = make_record(checkpoint="ab", settings={"extra": 1}, notices=[BUSY])
    newer = make_run([new], machine=replace(MACHINE, versions={"torch": "3.0"}))
    notes = " ".join(
        judge_runs(make_run([make_record()]), newer, LIMITS, machine_independent=True).notes
    )
    for said in ("torch 2.13.0 to 3.0", "weights differ: dca", "extra", "busy machine"):
        assert said in notes


def test_unlike_hardware_is_compared_only_without_time(save, capsys):
    old = save("old", make_run([make_record()]))
    elsewhere = replace(MACHINE, cpu="Other")
    slow = save("slow", make_run([make_record(seconds=STEADY * 3)], machine=elsewhere))
    large = save("large", make_run([make_record(memory=memory(9))], machine=elsewhere))
    assert main([old, slow]) == 2
    assert "against Other" in capsys.readouterr().err
    assert main([old, slow, "--machine-independent"]) == 0
    assert "ms/doc" not in capsys.readouterr().out
    assert main([old, large, "--machine-independent"]) == 1


def test_wider_vectors_on_other_hardware_are_no_regression_in_memory(save):
    old = save("old", make_run([make_record(memory=memory(100))]))
    padded = [make_record(memory=memory(113))]
    here = save("here", make_run(padded))
    elsewhere = save("elsewhere", make_run(padded, machine=replace(MACHINE, cpu="Other")))
    assert main([old, here, "--machine-independent"]) == 1
    assert main([old, elsewhere, "--machine-independent"]) == 0


def test_the_command_and_the_function_agree(save, capsys):
    old = save("old", make_run([make_record(seconds=STEADY)]))
    new = save("new", make_run([make_record(seconds=STEADY * 1.5)]))
    assert main([old, new]) == 1
    assert "10.0 15.0 +50.0% +47.9% to +52.1% REGRESSION" in words(capsys.readouterr().out)
    assert main([old, new, "--time-threshold", "60%"]) == 0
    capsys.readouterr()
    assert main([old, new, "--format", "JSON"]) == 1
    printed, frame = json.loads(capsys.readouterr().out), compare_runs(old, new)
    assert printed["passed"] is frame.attrs["passed"] is False
    assert list(printed["rows"][0]) == list(frame.columns)
    assert [row["new"] for row in printed["rows"]] == frame["new"].tolist()
    assert frame["ratio"].tolist()[:2] == pytest.approx([1.5, 1])
    assert compare_runs(old, new, time_threshold=60).attrs["passed"]


@pytest.mark.parametrize("value", ["-1", "nan", "inf", "lots"])
def test_a_bad_threshold_gets_one_line(value, capsys):
    assert main(["a", "b", f"--memory-threshold={value}"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "--memory-threshold" in line


def test_a_run_equals_itself_and_comparing_needs_no_torch(save):
    run = save("run", make_sweep(fails=lambda point: "oom" if point.candidates > 30 else None))
    script = (
        "import sys; from dcabench.compare import main\n"
        "assert 'numpy' not in sys.modules\n"
        "assert main(sys.argv[1:]) == 0 and 'torch' not in sys.modules"
    )
    done = subprocess.run([sys.executable, "-c", script, run, run], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "(limit: 6, same: 144)" in done.stdout
    assert max(map(len, done.stdout.splitlines())) < 100


PIECES = [
    "|",
    "\\",
    "`",
    "*",
    "_",
    "<b>",
    "[a](b)",
    "![",
    "&lt;",
    "~~",
    "# ",
    "- ",
    "1. ",
    "a",
    "\n",
]


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map("".join))
def test_names_stay_text_in_markdown(name):
    name += "x"
    point = make_point(method=name)
    old = make_run([make_record(point, notices=[Notice(NoticeKind.OTHER, name)])], name=name)
    new = make_run([make_failure(point, "error", name)], name=name)
    text = as_markdown(judge_runs(old, new, LIMITS, machine_independent=False))
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text)
    kinds = [token.type for token in tokens]
    assert (kinds.count("td_open"), kinds.count("paragraph_open")) == (8, 3)
    assert not {"heading_open", "list_item_open"} & set(kinds)
    spans = [child for token in tokens for child in token.children or []]
    assert {span.type for span in spans} == {"text", "strong_open", "strong_close"}
    assert sum(span.content.count(" ".join(name.split())) for span in spans) >= 6


def test_names_make_no_links_or_mentions():
    run = make_run([make_record(make_point(method="@pool https://a.example www.b.example"))])
    text = as_markdown(judge_runs(run, run, LIMITS, machine_independent=False))
    assert not any(bare in text for bare in ("@pool", "https://", "www."))


def test_a_larger_model_fails_but_the_wavering_of_a_process_does_not():
    old = [make_accounted(total=220)]
    assert changes(judged(old, [make_accounted(total=250)])) == {}
    grown = judged(old, [make_accounted(total=620)])
    assert changes(grown) == dict.fromkeys(
        ["total_memory_bytes", "model_memory_bytes"], "regression"
    )
    assert not grown.passed


@given(st.floats(0.01, 100), st.floats(0.01, 30))  # a longer first pass is a slow start
def test_times_without_an_interval_never_fail(tail, first):
    old = make_accounted()
    timings = [replace(t, first_pass_s=t.first_pass_s * first, cpu_s=None) for t in old.timings]
    comparison = judged([old], [replace(old, latency_s={"p99": tail}, timings=timings)])
    assert comparison.passed
    (found,) = (f for f in comparison.findings if f.quantity == "p99_seconds")
    assert found.ratio == pytest.approx(tail / 0.07)
    assert "p50_seconds, p95_seconds, cpu_seconds_per_doc" in comparison.notes[0]


def test_a_run_without_full_accounts_compares_either_way():
    full = make_accounted()
    bare = make_record(seconds=(0.0099, 0.01, 0.0101))
    assert changes(judged([bare], [full])) == changes(judged([full], [bare])) == {}


def test_an_unranked_time_is_no_improvement():
    honest, cached = make_accounted(), make_accounted(seconds=1e-5, notices=[REMEMBERS])
    comparison = judged([honest], [cached])
    assert changes(comparison) == {"seconds_per_doc": "missing"}
    assert (comparison.findings[0].ratio, comparison.passed) == (None, False)
    assert changes(judged([cached], [honest])) == {"seconds_per_doc": "unranked"}


def test_runs_from_ids_and_from_text_are_refused():
    with pytest.raises(UsageError, match="input: ids against text"):
        judged([make_record()], [make_record(make_point(input="text"))])


def test_the_command_shows_the_audit_and_the_cost(save, capsys):
    folders = save("old", make_field()), save("new", make_field())
    assert main([*folders, "--price-per-hour", "3.6"]) == 0
    said = capsys.readouterr().out
    assert LEAK in said
    assert max(map(len, said.splitlines())) < 100
    table = compare_runs(*folders, price_per_hour=3.6)
    assert table[table.quantity == "cost_per_million_docs"].new.iloc[0] == pytest.approx(3, 1e-3)
    assert list(table.columns[[10, 11, -3]]) == ["phase", "quantity", "input"]
    independent = compare_runs(*folders, machine_independent=True)
    assert not any("seconds" in quantity for quantity in independent.quantity)


def growing(size):
    return make_record(memory=replace(memory(3), growth_bytes_per_doc=size))


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        (0, 50_000, "regression"),
        (0, 9_000, None),
        (50_000, 52_000, None),
        (50_000, 0, "improvement"),
    ],
)
def test_a_leak_fails(old, new, verdict):
    comparison = judged([growing(old)], [growing(new)])
    assert changes(comparison).get("memory_growth_bytes_per_doc") == verdict
    assert comparison.passed == (verdict != "regression")


def starting(importing=0.3, loading=0.1, first_pass=0.02, notices=()):
    """Each of the last two is one time, or one for each of the four workers."""
    record = make_record(seconds=STEADY, import_s=importing, notices=list(notices))
    workers = zip(record.timings, *np.broadcast_arrays(loading, first_pass, STEADY), strict=True)
    timings = [replace(t, load_s=load, first_pass_s=first) for t, load, first, _ in workers]
    return replace(record, timings=timings)


@pytest.mark.parametrize("notices", [(), (BUSY,)])
@pytest.mark.parametrize(
    ("slower", "part"),
    [
        ({"importing": 2.3}, "import"),
        ({"loading": 2.1}, "loading"),
        ({"first_pass": 2.02}, "first"),
    ],
)
def test_a_start_that_is_two_seconds_slower_fails_wherever_they_go(slower, part, notices):
    old, new = starting(notices=notices), starting(**slower, notices=notices)
    comparison = judged([old], [new])
    (found,) = (f for f in comparison.findings if f.verdict == "regression")
    assert (found.quantity, found.new - found.old) == ("startup_seconds", pytest.approx(2))
    assert found.detail.startswith(part)
    assert changes(judged([new], [old]))["startup_seconds"] == "improvement"


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        (starting(importing=3), starting(importing=5), "regression"),
        (starting(loading=9), starting(loading=11), "regression"),
        (starting(), starting(loading=0.9), None),
        (starting(importing=3), starting(importing=0.3, loading=2.8), None),  # it only moved
        (starting(importing=None), starting(importing=3), None),  # an older record
        (starting(importing=3), starting(importing=4.2), "unclear"),
        (starting(), starting(loading=[0.1, 3, 3, 3]), "unclear"),
        (starting(importing=3), starting(importing=7, notices=[BUSY]), "unclear"),
    ],
)
def test_a_start_is_allowed_the_machines_noise(old, new, verdict):
    assert changes(judged([old], [new])).get("startup_seconds") == verdict


@given(st.floats(0, 0.99), st.floats(0, 0.99))
def test_no_percentage_between_peaks_that_the_meter_cannot_resolve(old, new):
    comparison = judged([make_record(memory=memory(old))], [make_record(memory=memory(new))])
    (line,) = (line for line in as_text(comparison).splitlines() if "  peak MiB" in line)
    assert "%" not in line


def test_no_ratio_to_a_peak_below_the_resolution():
    tiny, large = make_record(memory=memory(0.004)), make_record(memory=memory(9))
    assert compare(large, tiny, PEAK) == ("worse", None)


@pytest.mark.parametrize("factor", [0.3, 3])
def test_times_that_are_defined_differently_are_neither_a_regression_nor_a_gain(factor):
    old = make_accounted(time_definition="trimmed mean")
    comparison = judged([old], [make_accounted(seconds=0.01 * factor)])
    assert set(changes(comparison).values()) == {"unclear"}
    assert "define time differently: made-up by the trimmed mean" in words(as_text(comparison))
    assert "define time" not in words(as_text(judged([old], [old])))


@pytest.mark.parametrize(
    ("seconds", "outcome"),
    [
        (STEADY * 2, "worse"),
        (STEADY / 2, "better"),
        (STEADY * 1.005, "tie"),
        ([0.002, 0.2], "unclear"),
        ([0.01], "unclear"),
    ],
)
def test_a_tie_needs_a_narrow_interval(seconds, outcome):
    assert (
        compare(make_record(seconds=seconds), make_record(seconds=STEADY), TIME).outcome == outcome
    )


def test_points_that_took_turns_are_compared_set_by_set():
    def in_sets(factor):
        record = make_record(seconds=factor * np.array([0.01, 0.02, 0.04, 0.015]))
        timings = [replace(t, set_id=str(n)) for n, t in enumerate(record.timings)]
        return replace(record, timings=timings)

    assert compare(in_sets(1.05), in_sets(1), TIME).outcome == "worse"
    assert judge_pair(POINT, in_sets(1), in_sets(1.05), LIMITS)[0].ratio_low == pytest.approx(1.05)
