import itertools
import subprocess
import sys
from dataclasses import replace

import matplotlib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import to_hex

from dcabench.analysis.figures import Look, draw_figures
from dcabench.analysis.figures.close_ups import (
    draw_memory_over_time,
    draw_stages,
    draw_time_per_document,
)
from dcabench.analysis.figures.curves import draw_curves
from dcabench.analysis.figures.scales import log_limits, log_ticks, plain
from dcabench.analysis.figures.studies import draw_history, draw_orders
from dcabench.analysis.figures.styles import Styles
from dcabench.analysis.figures.tradeoffs import draw_tradeoff
from dcabench.analysis.figures.winners import draw_winners
from dcabench.analysis.formatting import SeriesKey
from dcabench.analysis.metrics import (
    ENERGY,
    HOST_PEAK,
    MATRIX_SHARE,
    PEAK,
    TIME,
    TIME_WITHOUT_FEATURES,
)
from dcabench.analysis.setups import find_setups
from dcabench.core.records import Call
from made_up_runs import (
    make_failure,
    make_field,
    make_lawful,
    make_point,
    make_record,
    make_run,
    make_study,
    make_sweep,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


def small(methods=("dca",), candidates=(5, 10, 15), **changes):
    return make_sweep(methods, ["tuned"], candidates, **changes)


def styles_of(runs):
    return Styles(record for run in runs for record in run.records)


def curves(quantity, *runs, axis="candidates"):
    return draw_curves(find_setups(runs), quantity, axis, styles_of(runs))


def lines(axes):
    return {line.get_label(): line for line in axes.lines}


@pytest.mark.slow
def test_files_and_notes(tmp_path):
    first = draw_figures([small(energy=True, device="cuda:0")], tmp_path)
    stems = {f"{name}_vs_candidates" for name in ("time", "memory", "gpu_memory", "energy")}
    stems |= {"time_per_document", "memory_over_time"}
    assert {path.name for path in first.files} == {
        f"{stem}.{suffix}" for stem in stems for suffix in ("png", "pdf", "csv")
    }
    assert set(tmp_path.glob("[!.]*")) == set(first.files)
    pdf = (tmp_path / "time_vs_candidates.pdf").read_bytes()
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf
    assert b"CreationDate" not in pdf

    out = tmp_path / "second"
    second = draw_figures([small(candidates=[5], mentions=(10, 20), batch_size=4)], out)
    stems = {"time_vs_mentions", "memory_vs_mentions", "memory_over_time"}
    assert {path.stem for path in second.files} == stems
    assert set(out.glob("[!.]*")) == {*second.files, out / "not_measured.txt"}
    assert second.notes == [
        "Energy was not measured: no RAPL sensor",
        "No time_per_document: it needs batch size 1, not 4.",
    ]
    assert (out / "not_measured.txt").read_text().splitlines() == second.notes
    assert matplotlib.rcParams["pdf.fonttype"] == matplotlib.rcParamsOrig["pdf.fonttype"]


def test_names_stay_plain_text_and_files_repeat_exactly(tmp_path):
    name = r"_a$\oops$"  # an error if it were parsed as mathematics
    run = small([name], [5], variants=[name], name=name, batch_size=2)
    with matplotlib.rc_context({"text.usetex": True}):
        one, two = (draw_figures([run, run], tmp_path / folder) for folder in "12")
    assert one.files
    assert [p.read_bytes() for p in one.files] == [p.read_bytes() for p in two.files]
    legend = curves(TIME, small(["_mine"])).legends[0]
    assert [text.get_text() for text in legend.get_texts()] == ["_mine"]


def test_the_latin_font_and_other_scripts_are_both_drawn(tmp_path):
    """A missing letter would warn, and warnings are errors here."""
    (picture,) = draw_figures([small(["дом-αβ"])], tmp_path, only=["time_vs_candidates"]).pictures
    assert picture.pdf.count(b"/FontFile2") == 2
    assert "дом-αβ" in picture.svg.decode()
    assert b"Latin" not in picture.svg


def test_nothing_to_draw_is_explained(tmp_path):
    drawn = draw_figures([small(fails=lambda point: "oom"), make_run([], "new")], tmp_path)
    assert drawn.files == []
    assert drawn.notes == [
        "new: no point has finished.",
        "Nothing was measured: every point failed (out of memory).",
    ]


def test_a_failure_breaks_the_curve_and_is_marked_above_it():
    (axes,) = curves(TIME, small(fails=lambda p: "timeout" if p.candidates == 10 else None)).axes
    curve, mark = lines(axes)["dca tuned"], lines(axes)["dca: timed out"]
    assert np.isnan(curve.get_ydata()).tolist() == [False, True, False]
    assert list(mark.get_xdata()) == [10]
    assert np.nanmax(curve.get_ydata()) < mark.get_ydata()[0] < axes.get_ylim()[1]


@pytest.mark.parametrize("methods", [("prior", "local"), ("dca", "prior", "local")])
def test_zero_memory_stays_visible_without_stretching_the_axis(methods):
    (axes,) = curves(HOST_PEAK, small(methods)).axes
    prior, local = (set(lines(axes)[f"{name} tuned"].get_ydata()) for name in ("prior", "local"))
    assert prior.isdisjoint(local)
    assert 0.01 < axes.get_ylim()[0] < min(prior | local) < max(prior | local) < 0.1
    assert "< 0.1" in [label.get_text() for label in axes.get_yticklabels()]


def test_unlike_energy_sources_never_share_an_axis():
    runs = small(energy=True, name="a"), small(energy=True, device="cuda:0", name="b"), small()
    cpu, gpu = curves(ENERGY, *runs).axes
    assert (cpu.get_title(), gpu.get_title()) == ("(1) a\nrapl", "(2) b\nnvml-counter+rapl")
    assert cpu.get_ylim() != gpu.get_ylim()


def test_each_run_and_each_setup_gets_its_own_panel():
    mixed = make_run(small().records + small(threads=2).records)
    figure = curves(TIME, small(), mixed)
    titles = [axes.get_title() for axes in figure.axes]
    assert titles == ["(1) made-up", "(2) made-up, 1 thread", "(3) made-up, 2 threads"]
    assert [len(lines(axes)["dca tuned"].get_xdata()) for axes in figure.axes] == [3, 3, 3]
    assert "Made-up Xeon @ 2.00GHz, 2 threads" in figure.texts[0].get_text()


def test_small_multiples_share_a_scale_and_nothing_overlaps():
    run = make_sweep(candidates=(5, 35), mentions=(10, 20, 40, 80), variants=["", "hops=1"])
    figure = curves(TIME, run)
    assert [axes.get_title() for axes in figure.axes] == [f"{n} mentions" for n in (10, 20, 40, 80)]
    assert len({axes.get_ylim() for axes in figure.axes}) == 1
    boxes = [part.get_tightbbox() for part in (*figure.axes, *figure.legends, *figure.texts)]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_document_dots_come_from_the_largest_size_and_skip_empty_documents():
    calls = [Call(documents=1, mentions=n, candidates=9 * n) for n in (0, 30)]
    largest = make_point(candidates=9)
    failure = make_failure(replace(largest, method="deep-ed"))
    runs = [make_run([make_record(), make_record(largest, [0.01], calls=calls), failure])]
    figure = draw_time_per_document(find_setups(runs), styles_of(runs))
    assert lines(figure.axes[0])["dca"].get_xydata().tolist() == [[30, pytest.approx(15)]]
    assert "left out" in figure.texts[0].get_text()
    assert figure.legends[0].get_texts()[-1].get_text() == "deep-ed: out of memory"


def test_memory_traces_come_from_the_largest_size():
    runs = [make_sweep(["dca"], candidates=(35, 5), mentions=(10, 20))]
    figure = draw_memory_over_time(find_setups(runs), styles_of(runs))
    assert [axes.get_title() for axes in figure.axes] == [
        f"{backend}\n35 candidates, 20 mentions" for backend in ("reference", "tuned")
    ]


def test_styles_are_fixed_for_built_ins_and_distinct_for_the_rest():
    points = [make_point(method=f"m{i}", variant=f"v{i}", backend=f"b{i}") for i in range(12)] + [
        make_point()
    ]
    records = make_run([make_record(point) for point in points]).records
    styles = Styles(records)
    for key in ("color", "linestyle", "marker"):
        assert len({styles.line(SeriesKey.of(point))[key] for point in points}) == len(points)
    assert styles.line(SeriesKey.of(points[-1]))["color"] == "#0072B2"
    plug_in = SeriesKey.of(points[3])
    alone, joined = Styles([records[3]]), Styles([records[-1], records[3]])
    assert alone.line(plug_in) == joined.line(plug_in)


def test_a_method_looks_the_same_whatever_stands_beside_it_and_in_both_styles():
    field = make_field()
    together = Styles.of(find_setups([field]))
    for record in field.records:
        series = SeriesKey.of(record.point)
        alone = Styles.of(find_setups([make_run([record])]), Look(paper=True))
        if series.variant != "precision=int8":  # its record declares no changed setting
            assert alone.label(series) == together.label(series)
            for key in ("color", "marker", "fillstyle"):
                assert alone.line(series)[key] == together.line(series)[key]


@pytest.mark.parametrize("linear", [False, True])
def test_an_interval_that_leaves_the_axis_is_marked(linear):
    def legend(times):
        run = make_run([make_record(make_point(candidates=n), times) for n in (5, 9)])
        styles = Styles.of(find_setups([run]), Look(linear=linear))
        figure = draw_curves(find_setups([run]), TIME, "candidates", styles)
        return [text.get_text() for text in figure.legends[0].get_texts()]

    assert legend([0.01, 0.02]) == ["DCA", "interval goes past the axis"]
    assert legend([0.01, 0.0101]) == ["DCA"]


def test_every_point_beside_a_frontier_has_its_bars():
    runs = [make_field()]
    (axes,) = draw_tradeoff(find_setups(runs), TIME, styles_of(runs)).axes
    bars = np.array([bar for found in axes.collections for bar in found.get_segments()])
    upright = bars[:, 0, 0] == bars[:, 1, 0]
    assert (upright.sum(), (~upright).sum()) == (12, 12)
    assert axes.viewLim.count_contains(bars.reshape(-1, 2)) == 48


@given(st.lists(st.floats(1e-7, 1e7), min_size=1, max_size=4))
def test_a_log_axis_holds_its_values_and_has_plain_ticks(values):
    low, high = log_limits(values)
    ticks = log_ticks(low, high)
    assert low < min(values) <= max(values) < high
    assert len(ticks) >= 2
    assert [float(plain(tick)) for tick in ticks] == pytest.approx(ticks)
    assert not any("e" in plain(tick) for tick in ticks)


def test_drawing_needs_no_torch_numba_or_pyplot(tmp_path):
    code = """
import pathlib, sys
from dcabench.analysis import figures, pyperf_export, results, summary
figures.draw_figures([], pathlib.Path(sys.argv[1]))
print(*{"torch", "numba", "matplotlib.pyplot"} & set(sys.modules))
"""
    command = [sys.executable, "-c", code, str(tmp_path)]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "\n"


def texts(axes):
    return [text.get_text() for text in axes.texts]


def test_the_frontier_is_marked_and_a_peak_of_zero_stays_visible():
    records = [
        make_record(make_point(candidates=count, workload="aida"), [seconds], accuracy=accuracy)
        for count, seconds, accuracy in ((5, 0.001, 0.8), (8, 0.01, 0.9), (35, 0.1, 0.85))
    ]
    records[0] = replace(records[0], memory=replace(records[0].memory, host_peak_bytes=0))
    runs = [make_run(records)]
    by_time, by_memory = (
        draw_tradeoff(find_setups(runs), c, styles_of(runs)) for c in (TIME, PEAK)
    )
    assert lines(by_time.axes[0])["frontier"].get_xydata() == pytest.approx(
        np.array([[1, 80], [10, 90]])
    )
    assert sorted(texts(by_time.axes[0])) == ["5", "8"]
    assert "PPRforNED" in by_time.texts[0].get_text()
    assert list(lines(by_memory.axes[0])["frontier"].get_xdata()) == [0.125, 3]
    assert draw_tradeoff(find_setups([small()]), TIME, styles_of([small()])) is None


def test_stages_and_what_follows_from_them():
    fields = {
        "stage_shares": {"features": 0.75, "inference": 0.25},
        "flops_per_doc": 1e8,
        "matrix_flops_per_s": 1e11,
    }
    run = make_run([make_record(make_point(candidates=n), [0.01], **fields) for n in (5, 9)])
    (axes,) = draw_stages(find_setups([run]), styles_of([run])).axes
    assert [(bar.get_x(), bar.get_width()) for bar in axes.patches] == [(0, 75), (75, 25)]
    for quantity, expected in ((TIME_WITHOUT_FEATURES, 2.5), (MATRIX_SHARE, 10)):
        curve = lines(curves(quantity, run).axes[0])["dca tuned"]
        assert list(curve.get_ydata()) == pytest.approx([expected] * 2)


def test_training_is_labelled_and_kept_apart():
    assert curves(TIME, small(phase="train")).axes[0].get_title() == "training"
    mixed = make_run(small().records + small(phase="train").records)
    assert [a.get_title() for a in curves(TIME, mixed).axes] == ["(1) inference", "(2) training"]


def test_the_map_shows_who_wins_on_each_backend():
    def seconds(point):
        if point.method == "decentralized" and point.backend == "tuned":
            return point.candidates * point.mentions / 100
        return {"pairwise": 0.01, "centralized": 1, "decentralized": 9}[point.method]

    run = make_lawful(
        seconds,
        methods=("pairwise", "centralized", "decentralized"),
        candidates=(5, 30),
        mentions=(10, 40),
        fails=lambda p: "oom" if seconds(p) == 12 else None,
    )
    reference, tuned = draw_winners(find_setups([run]), TIME, styles_of([run])).axes
    blue, orange = "#0072b2", "#e69f00"
    assert [to_hex(cell.get_facecolor()) for cell in reference.patches] == [blue] * 4
    assert [to_hex(cell.get_facecolor()) for cell in tuned.patches] == [orange, blue, blue, blue]
    assert texts(tuned)[-1] == "*"
    assert draw_winners(find_setups([make_lawful()]), TIME, styles_of([make_lawful()])) is None


def test_a_studys_figures():
    (orders,), (history,) = (draw([make_study()]).axes for draw in (draw_orders, draw_history))
    assert list(lines(orders)["dca-rl"].get_ydata()) == pytest.approx([92.5, 93, 92], abs=0.1)
    assert [label.get_text() for label in history.get_xticklabels()] == ["2", "10", "all"]
    assert list(lines(history)["dca-sl"].get_ydata()) == pytest.approx([91, 92.6, 93], abs=0.1)
    assert "dca-rl" not in lines(history)
    assert draw_orders([make_study({("dca-sl", ""): 90})]) is None


def test_the_reference_backend_is_named_even_alone():
    record = make_record(make_point(backend="reference"))
    assert Styles([record]).label(SeriesKey.of(record.point)) == "dca, reference"
    only = replace(record, traits=replace(record.traits, single_backend=True))
    assert Styles([only]).label(SeriesKey.of(only.point)) == "dca"
