from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcabench.analysis.summary import summary
from dcabench.core.declarations import Traits
from dcabench.core.records import Notice, NoticeKind
from dcabench.store import load_run
from made_up_runs import (
    BUSY,
    LEAK,
    REMEMBERS,
    make_accounted,
    make_failure,
    make_field,
    make_lawful,
    make_point,
    make_record,
    make_run,
    make_sweep,
)

SCREEN = 39  # of 45 lines; the rest are the engine's
PUBLISHED = sorted(path.parent for path in Path(__file__).parents[2].glob("results/*/run.json"))


def timed(method, backend, seconds, spread=(0.99, 1, 1.01), **changes):
    point = make_point(method=method, backend=backend, **changes)
    return make_record(point, [seconds * factor for factor in spread])


def rows(text, start):
    lines = (" ".join(line.split()) for line in text.splitlines() if line.startswith("  "))
    return [line for line in lines if line.startswith(start)]


def prose(run, **options):
    return " ".join(summary(run, **options).split())


@pytest.mark.parametrize("folder", PUBLISHED, ids=lambda folder: folder.name)
def test_every_published_run_fits_one_screen(folder):
    lines = summary(load_run(folder)).splitlines()
    assert len(lines) <= SCREEN
    assert max(map(len, lines)) < 100


def test_the_answer_comes_first_with_the_crossover():
    costs = {"dca": lambda size: 17, "deep-ed": lambda size: size, "ment-norm": lambda size: 70}
    run = make_lawful(lambda p: costs[p.method](p.candidates) / 1e3, backends=["tuned"])
    answer = " ".join(summary(run).split("\n\n")[0].split())
    assert answer.startswith("At 35 candidates, 20 mentions, dca (tuned) is the fastest")
    assert answer.endswith(
        "By candidates, dca is faster than deep-ed from 20, and slower up to 15; "
        "faster than ment-norm at every size."
    )


def test_a_printed_ratio_is_the_quotient_of_the_printed_times():
    text = summary(make_sweep(backends=["tuned"]))
    first = float(rows(text, "dca")[0].split()[-1])
    for name in ("deep-ed", "ment-norm"):
        *_, time, ratio, word = rows(text, name)[0].split()
        assert (float(ratio[:-1]), word) == (pytest.approx(float(time) / first, 0.01), "slower")


def test_ratios_describe_the_row_and_ties_are_marked():
    run = make_run(
        [
            timed("dca", "reference", 0.04),
            timed("dca", "tuned", 0.01),
            timed("deep-ed", "reference", 0.0401),
            timed("deep-ed", "tuned", 0.02),
        ]
    )
    text = summary(run, long=True)
    assert rows(text, "ms/doc") == ["ms/doc 95% interval peak MiB vs reference vs dca vs dca tuned"]
    assert rows(text, "dca tuned") == ["dca tuned 10.0 9.75-10.3 3.0 4.00x faster"]
    assert rows(text, "deep-ed tuned")[0].endswith("x faster 2.00x slower 2.00x slower")
    assert rows(text, "deep-ed reference")[0].endswith("tie 4.01x slower")


@pytest.mark.parametrize("long", [False, True])
@pytest.mark.parametrize("spread", [(1,), (0.2, 1.8), (1e-6, 2)])
def test_without_a_narrow_interval_there_is_neither_a_tie_nor_certainty(spread, long):
    run = make_run([timed("dca", "tuned", 0.02), timed("local", "tuned", 0.01, spread)])
    assert "2.00x faster?" in rows(summary(run, long=long), "local")[0]
    assert "Its lead is unclear" in prose(run, long=long)
    assert "tie" not in prose(run, long=long)
    assert "00000" not in prose(run, long=long)


def test_no_ratio_across_devices_or_against_a_failure():
    failure = make_failure(make_point(backend="reference"), "error", "bad\nshape")
    run = make_run([failure, timed("dca", "tuned", 1), timed("local", "tuned", 2, device="cuda:0")])
    assert "Failed: dca reference, at 5 candidates: error: bad shape" in prose(run)
    assert "dca reference error: bad shape" in prose(run, long=True)
    for long in (False, True):
        assert not {"faster", "slower"} & set(prose(run, long=long).split())


def test_measured_energy_and_unfinished_points():
    run = make_sweep(energy=True)
    text = summary(replace(run, records=run.records[:6]))
    assert "J/doc" in text
    assert "not measured" not in text
    assert "36 of 42 points" in text
    assert summary(replace(run, records=[])) == "No point has finished."


@pytest.mark.parametrize("long", [False, True])
def test_each_notice_appears_once(long):
    unknown = Notice(NoticeKind.UNKNOWN_ANSWERS, "10 of 10 are no ids, such as 'Oslo'")

    def extra(point):
        own = {"dca": [unknown], "deep-ed": [REMEMBERS]}.get(point.method, [])
        return {"notices": [BUSY, *own], "accuracy": 0, "unknown_answers": point.method == "dca"}

    text = prose(make_lawful(extra=extra), long=long)
    for said in ("busy machine at 42 points", unknown.text, REMEMBERS.text, "no RAPL sensor"):
        assert text.count(said) == 1, said
    assert "unknown %" in text


def test_accuracy_comes_with_its_cautions_and_once_for_backends_that_agree():
    text = summary(make_lawful(extra=lambda point: {"accuracy": point.candidates / 50}))
    assert rows(text, "dca 10.00") == ["dca 10.00 20.00 30.00 40.00 50.00 60.00 70.00"]
    assert "says nothing about real text" in " ".join(text.split())
    assert LEAK in prose(make_field())


def test_growth_is_reported_only_where_there_is_any():
    def keeps(method, size):
        record = make_accounted(make_point(method=method))
        return replace(record, memory=replace(record.memory, growth_bytes_per_doc=size))

    text = prose(make_run([keeps("steady", 0), keeps("leak", 50_100)]))
    assert "The memory of leak tuned grows by 50.1 kB with each document." in text
    assert "memory of steady" not in text


def test_what_lay_outside_the_clock():
    model = make_record(make_point(method="mine"), traits=Traits(needs_training=True))
    prior = timed("prior", "tuned", 0.001)
    assert "turning text into ids" in prose(make_run([model]))
    assert "turning text" not in prose(make_run([make_record(make_point(input="text"))]))
    assert "The weights of mine tuned are untrained" in prose(make_run([model, prior]))
    assert "untrained" not in prose(make_run([replace(model, checkpoint="ab"), prior]))


def test_many_sizes_on_both_axes_stay_on_one_screen():
    run = make_lawful(backends=["tuned"], candidates=range(5, 36), mentions=(10, 20), processes=2)
    text = summary(run)
    assert len(text.splitlines()) <= SCREEN
    assert "of 31 sizes), at 20 mentions" in text
    assert "By mentions, dca is" in " ".join(text.split())


def test_a_lone_methods_backends_are_set_against_each_other():
    run = make_run([timed("mine", "reference", 0.04), timed("mine", "tuned", 0.01)])
    assert "4.00x slower" in rows(summary(run), "mine reference")[0]


@settings(max_examples=25)
@given(
    st.lists(st.text(min_size=1, max_size=150), min_size=1, max_size=3, unique=True),
    st.text(max_size=120),
    st.sampled_from([None, "oom", "error"]),
    st.booleans(),
)
def test_any_names_stay_under_100_columns(methods, variant, status, long):
    run = make_sweep(
        methods,
        candidates=(5, 900),
        variants=[variant],
        documents=2,
        device="cuda:0",
        energy=True,
        fails=lambda point: status if point.candidates == 5 else None,
    )
    assert max(map(len, summary(run, long=long).splitlines())) < 100


def test_the_share_of_the_matrix_limit():
    record = replace(timed("dca", "tuned", 0.01), flops_per_doc=2e8, matrix_flops_per_s=8e10)
    text = summary(make_run([record]), long=True)
    assert rows(text, "dca tuned")[1] == "dca tuned 200 25.0"
    assert "80.0 GFLOP/s on cpu" in text
