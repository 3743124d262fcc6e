"""Drawing never deletes or replaces a file that was not written for the same run."""

from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcabench import plot
from dcabench.analysis.figures import Look, draw_figures, pictures
from dcabench.analysis.output import INDEX, OutputFolder
from made_up_runs import make_point, make_record, make_run, make_study, store_run

CLOSE_UP = "time_per_document"


@pytest.fixture(autouse=True)
def unrendered(monkeypatch):
    """Rendering is slow, and only the files' names and owners matter here."""
    monkeypatch.setattr(
        pictures.Picture, "_render", lambda self, suffix: b"dcabench" + self.csv + suffix.encode()
    )


def run(seconds, candidates=(5, 10), **point):
    """All start in the same second, as sweeps that a script starts side by side do."""
    points = (make_point(candidates=count, **point) for count in candidates)
    return make_run([make_record(point, [seconds * point.candidates]) for point in points])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


def test_a_users_files_stay_as_they_are(tmp_path, capsys):
    store_run(tmp_path / "run", run(0.001))
    (out := tmp_path / "figures").mkdir()
    names = "energy_vs_candidates.pdf", "time_vs_candidates.csv", "memory_over_time.png"
    mine = dict.fromkeys([*names, "not_measured.txt", "time_per_document.caption.txt"], b"1,2\n3,4")
    for name, content in mine.items():
        (out / name).write_bytes(content)
    assert plot.main([str(tmp_path / "run"), "--out", str(out)]) == 0
    assert mine.items() < contents(out).items()
    said = capsys.readouterr()
    assert str(out / "time_vs_candidates_2.pdf") in said.out.splitlines()
    assert "The new one is time_vs_candidates_2." in said.err


@pytest.mark.parametrize("indexed", [True, False])
def test_a_second_run_leaves_the_first_runs_figures(tmp_path, indexed):
    draw_figures([run(0.001)], tmp_path, only=["time_vs_candidates", CLOSE_UP])
    first = contents(tmp_path)
    if not indexed:
        (tmp_path / INDEX).unlink()
    second = draw_figures([run(0.002, batch_size=4)], tmp_path)
    assert first.items() < contents(tmp_path).items()
    assert tmp_path / "time_vs_candidates_2.png" in second.files
    times = pd.read_csv(tmp_path / "time_vs_candidates_2.csv")["Time per document (ms)"]
    assert list(times) == pytest.approx([10, 20])


@pytest.mark.parametrize("indexed", [True, False])
def test_an_extended_run_replaces_its_own_figures(tmp_path, indexed):
    draw_figures([run(0.001)], tmp_path)
    names = contents(tmp_path).keys()
    if not indexed:
        (tmp_path / INDEX).unlink()
    draw_figures([replace(run(0.001, (2, 5, 10, 20)), name="moved")], tmp_path)
    assert contents(tmp_path).keys() == names
    assert set(pd.read_csv(tmp_path / f"{CLOSE_UP}.csv").candidates) == {20}


@pytest.mark.parametrize("indexed", [True, False])
def test_a_study_with_more_seeds_replaces_its_own_tables(tmp_path, indexed):
    whole, only = make_study(), ["table_hops", "accuracy_by_order"]
    part = replace(whole, trials=[trial for trial in whole.trials if trial.seed < 2])
    first = draw_figures([], tmp_path, [part], only=only)
    if not indexed:
        (tmp_path / INDEX).unlink()
    assert draw_figures([], tmp_path, [whole], only=only).files == first.files
    assert "seed 2" in pd.read_csv(tmp_path / "table_hops.csv")


def test_another_style_or_method_replaces_and_removes_the_same_runs_files(tmp_path):
    both = make_run(run(0.001).records + run(0.002, method="deep-ed").records)
    draw_figures([both], tmp_path, look=Look(paper=True), only=[CLOSE_UP], methods=["dca"])
    draw_figures([both], tmp_path, only=[CLOSE_UP], methods=["deep-ed"])
    assert contents(tmp_path).keys() == {f"{CLOSE_UP}.{kind}" for kind in ("png", "pdf", "csv")}
    assert set(pd.read_csv(tmp_path / f"{CLOSE_UP}.csv").method) == {"deep-ed"}


@settings(max_examples=30)
@given(st.lists(st.tuples(st.sampled_from(["write", "remove", "edit"]), st.integers(1, 3))))
def test_only_a_files_own_run_changes_it(tmp_path_factory, steps):
    out, owners = tmp_path_factory.mktemp("out"), {}
    for step, (action, number) in enumerate(steps):
        folder, before = OutputFolder(out, [run(number)]), contents(out)
        if action == "edit":
            (out / "figure.csv").write_text(f"edited in step {step}")
            owners["figure.csv"] = "user"
            continue
        others = {name: before[name] for name in before if owners[name] != number}
        if action == "write":
            (path,) = folder.write("figure", {"csv": b"step %d" % step})
            assert path.read_bytes() == b"step %d" % step
            owners[path.name] = number
        else:
            folder.remove("figure", ["csv"])
            assert contents(out) == others
        assert others.items() <= contents(out).items()
