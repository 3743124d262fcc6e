import pytest

from dcabench.analysis import comparison
from dcabench.analysis.page import contents
from dcabench.analysis.summary import summary
from dcabench.core.rivals import rivals
from dcabench.core.statistics import time_ratio
from made_up_runs import (
    REMEMBERS,
    make_failure,
    make_field,
    make_lawful,
    make_point,
    make_record,
)


def names(records):
    pairs = ((f"{r.point.method} {r.point.backend}" for r in pair) for pair in rivals(records))
    return sorted(map(sorted, pairs))


def test_each_pair_comes_once():
    def seconds(point):
        return (1 if point.method == "dca" else 2) * (5 if point.backend == "reference" else 1)

    run = make_lawful(seconds, methods=["dca", "deep-ed"], candidates=[5])
    assert names(run.records) == [
        ["dca reference", "dca tuned"],
        ["dca reference", "deep-ed reference"],
        ["dca tuned", "deep-ed reference"],
        ["dca tuned", "deep-ed tuned"],
        ["deep-ed reference", "deep-ed tuned"],
    ]


def test_only_ranked_finished_points_of_one_size_and_setup_meet():
    others = [
        make_record(make_point(method="larger", candidates=8)),
        make_record(make_point(method="threaded", threads=2)),
        make_record(make_point(method="cached"), notices=[REMEMBERS]),
        make_failure(make_point(method="failed")),
    ]
    assert rivals([make_record(), *others]) == rivals([]) == []


@pytest.mark.parametrize(
    "run",
    [
        make_lawful(methods=["prior", "deep-ed", "ment-norm", "dca"], candidates=[5, 35]),
        make_lawful(methods=["mine", "yours", "theirs"], candidates=[5, 35], variants=["", "x=1"]),
        make_field(),
    ],
    ids=["bundled", "plug-ins", "one size"],
)
def test_the_terminal_and_the_page_take_no_ratio_of_other_pairs(run, monkeypatch):
    taken = set()

    def spy(a, b):
        taken.add(frozenset((a.point, b.point)))
        return time_ratio(a, b)

    monkeypatch.setattr(comparison, "time_ratio", spy)
    monkeypatch.setattr(contents, "chooser_data", lambda *_: None)  # it shows times, not ratios
    summary(run, long=True)
    contents.compose([run], [], {})
    assert taken
    assert taken <= {frozenset((a.point, b.point)) for a, b in rivals(run.records)}
