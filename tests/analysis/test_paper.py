"""`plot` for papers: its flags, the figures' size and names, and tables that compile."""

import itertools
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import to_rgb
from matplotlib.text import Text

from dcabench import plot, plot_runs
from dcabench.analysis.figures import Look, draw_figures
from dcabench.analysis.figures.pictures import settings
from dcabench.analysis.figures.styles import Styles
from dcabench.analysis.findings.growth import trend
from dcabench.analysis.latex import as_latex
from dcabench.analysis.latex_text import escape, settable
from dcabench.analysis.names import series_titles
from dcabench.analysis.tables import Cell, Table
from dcabench.core.declarations import Traits
from dcabench.core.records import Call, Timing
from dcabench.core.studies import save_study
from dcabench.linking.paper import CLAIMS
from made_up_runs import (
    LEAK,
    make_field,
    make_lawful,
    make_point,
    make_record,
    make_run,
    make_study,
    make_sweep,
    store_run,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
PAPER, LINEAR = Look(paper=True), Look(paper=True, linear=True)
THREE = {"candidates": (5, 20, 35), "backends": ["tuned"]}


def draw(folder, name, *runs, look=PAPER):
    (picture,) = draw_figures(runs, folder, look=look, only=[name]).pictures
    return picture.figure


def words(figure):
    return {text.get_text() for text in figure.findobj(Text)}


def lines(figure):
    return {line.get_label(): line for line in figure.axes[0].lines}


def typeset(folder):
    script = Path(__file__).parents[2] / "bench" / "typeset.py"
    return subprocess.run([sys.executable, script, folder], capture_output=True, text=True)


def test_a_figure_fills_one_column_with_titles_and_no_caption_or_run_number(tmp_path):
    runs = make_sweep(name="first", **THREE), make_sweep(name="second", **THREE)
    figure = draw(tmp_path, "time_vs_candidates", *runs)
    assert b"/MediaBox [ 0 0 218.16 " in (tmp_path / "time_vs_candidates.pdf").read_bytes()
    assert {"DCA", "Deep-ED", "Ment-Norm", "(a) first", "(b) second"} < words(figure)
    assert not any("Xeon" in text or "(1)" in text for text in words(figure))
    assert "Xeon" in (tmp_path / "time_vs_candidates.caption.txt").read_text()
    assert [line.get_marker() for line in lines(figure).values()] == ["o", "s", "^"]
    with settings(paper=True):
        boxes = [part.get_tightbbox() for part in (*figure.axes, *figure.legends, *figure.texts)]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_a_legend_names_each_model_and_each_backend_once(tmp_path):
    (legend,) = draw(tmp_path, "time_vs_candidates", make_sweep(candidates=(5, 9))).legends
    names = [text.get_text() for text in legend.get_texts()]
    assert names == ["DCA", "Deep-ED", "Ment-Norm", "reference", "tuned"]


def test_a_linear_axis_shows_small_values_as_they_are_and_failures_above(tmp_path):
    def fails(point):
        return "oom" if (point.method, point.candidates) == ("deep-ed", 35) else None

    run = make_sweep(["prior", "deep-ed"], fails=fails, **THREE)
    figure = draw(tmp_path, "memory_vs_candidates", run, look=LINEAR)
    drawn, (low, high) = lines(figure), figure.axes[0].get_ylim()
    assert figure.axes[0].get_yscale() == "linear"
    assert list(drawn["prior tuned"].get_ydata()) == [1 / 256, 0, 1 / 256]
    (failure,) = drawn["Deep-ED: out of memory"].get_ydata()
    assert low < 0 < np.nanmax(drawn["deep-ed tuned"].get_ydata()) < failure < high
    numbers = pd.read_csv(tmp_path / "memory_vs_candidates.csv")
    assert list(numbers["Peak host memory (MiB)"][numbers.method == "prior"]) == [2**-8, 0, 2**-8]
    assert list(numbers.status).count("oom") == 1


def test_trends_follow_the_documents_and_the_one_pass_method_lies_on_top(tmp_path):
    lengths = np.array([2, 5, 10, 20, 40, 80])
    calls = [Call(documents=1, mentions=n, candidates=5 * n) for n in lengths.tolist()]

    def timed(method, power):
        seconds = [(1e-3 + 1e-4 * lengths**power).tolist()]
        timing = Timing(load_s=1, warmup_s=1, loops=1, samples_s=seconds)
        return make_record(make_point(method=method), calls=calls, timings=[timing])

    run = make_run([timed("dca", 1), timed("deep-ed", 2)])
    drawn = lines(draw(tmp_path, "time_per_document", run))
    for name, power in (("dca", 1), ("deep-ed", 2)):
        xs, ys = drawn[f"{name} trend"].get_data()
        assert ys == pytest.approx(1 + 0.1 * xs**power, rel=1e-3)
    depths = [drawn[name].zorder for name in ("deep-ed", "dca", "deep-ed trend", "dca trend")]
    assert depths == sorted(set(depths))
    numbers = pd.read_csv(tmp_path / "time_per_document.csv")
    assert list(numbers["Trend (ms)"]) == pytest.approx(list(numbers["Time (ms)"]), rel=1e-3)


def test_a_trend_runs_through_the_middle_of_wide_scatter():
    fit = trend({n: [n**2 * (3 if n % 2 else 1 / 3)] for n in range(10, 90)})
    assert fit(np.array([50.0])) == pytest.approx([2500], rel=0.1)
    assert trend({1: [1], 2: [2], 3: [3]}) is None


@pytest.mark.parametrize("name", ["accuracy_vs_time", "accuracy_vs_total_memory"])
def test_twelve_series_stay_legible_in_one_column(name, tmp_path):
    figure = draw(tmp_path, name, make_field())
    (axes,) = figure.axes
    boxes = {text.get_text(): text.get_window_extent() for text in axes.texts}
    assert len(boxes) == 12
    assert {"DCA", "Ment-Norm (encoder)", "Cross-encoder"} < boxes.keys()
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes.values(), 2))
    assert all(axes.bbox.count_contains(box.corners()) == 4 for box in boxes.values())
    series = [line for label, line in lines(figure).items() if label.endswith(("tuned", "process"))]
    assert len({(line.get_marker(), line.get_fillstyle()) for line in series}) == 12
    assert LEAK in (tmp_path / f"{name}.caption.txt").read_text()


def test_names_say_what_differs_and_never_coincide():
    def named(*models):
        records = [
            make_record(
                make_point(method=method, variant=variant),
                traits=Traits(title=title),
                settings=changes,
                changed_settings=list(changes),
            )
            for method, title, variant, changes in models
        ]
        return [name for _, name in sorted(series_titles(records, CLAIMS).items())]

    assert named(
        ("command", "spaCy", "title=spaCy run=x", {"title": "spaCy", "run": "x"}),
        ("dca", "DCA", "dca-encoder-0", {"local_model": "encoder"}),
        ("dca", "DCA", "dca-sl", {}),
        ("mine", "", "", {"hops": 1}),
    ) == ["spaCy", "DCA (encoder)", "DCA", "mine (hops=1)"]
    checkpoints = [("dca", "DCA", label, {}) for label in ("dca-rl", "dca-sl", "new")]
    assert named(*checkpoints) == ["DCA-RL", "DCA-SL", "DCA (new)"]
    assert named(("a", "Same", "", {}), ("b", "Same", "", {})) == ["a", "b"]


def test_no_plug_in_is_as_grey_as_the_frontier():
    styles = Styles(make_record(make_point(method=f"m{number}")) for number in range(20))
    assert all(np.ptp(to_rgb(styles.line(series)["color"])) > 0.1 for series in styles.order)


def test_a_study_gives_the_papers_tables(tmp_path):
    save_study(tmp_path, replace(make_study(), claims=replace(CLAIMS, ablations={})))
    files = plot_runs(tmp_path, style="paper", only="table_accuracy, table_hops,table_attention")
    folder = tmp_path / "figures" / "paper"
    assert set(files) == set(folder.glob("[!.]*"))
    hops = pd.read_csv(folder / "table_hops.csv", keep_default_na=False)
    supervised = hops[hops.system == "dca-sl"].set_index("Hops")["In-KB accuracy (%)"]
    assert dict(supervised) == pytest.approx({"None": 88, "1-hop": 92, "2-hop": 93}, abs=0.1)
    margin = hops["95% high"][0] - supervised["None"]
    cell = rf"None & {supervised['None']:.2f} $\pm$~{margin:.2f} \\"
    assert cell in (folder / "table_hops.tex").read_text()
    table = (folder / "table_accuracy.tex").read_text()
    assert all(f"\n{name} & " in table for name in ("Prior", "Ment-Norm", "DCA-SL (CNN)"))
    assert "PPRforNED" in table


def test_only_and_methods_choose_and_leave_other_files_alone(tmp_path, capsys):
    store_run(tmp_path, make_lawful(**THREE))
    other = tmp_path / "figures" / "energy_vs_candidates.pdf"
    other.parent.mkdir()
    other.write_text("from another run")
    assert plot.main([str(tmp_path), "--only", "time_vs_candidates", "--methods", "DCA"]) == 0
    written = [Path(line) for line in capsys.readouterr().out.splitlines()]
    assert set(other.parent.glob("[!.]*")) == {other, *written}
    assert set(pd.read_csv(other.parent / "time_vs_candidates.csv").method) == {"dca"}


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--style", "poster"], "valid: report, paper"),
        (["--scale", "sqrt"], "valid: log, linear"),
        (["--only", "time"], "time_vs_candidates"),
        (["--only", ","], "--only is empty"),
        (["--only", "energy_vs_candidates"], "nothing to draw as energy_vs_candidates"),
        (["--methods", "local"], "valid: dca, deep-ed, ment-norm"),
    ],
)
def test_bad_flags_get_one_line(flags, said, tmp_path, capsys):
    store_run(tmp_path, make_lawful(**THREE))
    assert plot.main([str(tmp_path), *flags]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert said in line


@given(st.text())
def test_any_text_becomes_one_line_of_ascii(text):
    latex = escape(settable(text))
    assert latex.isascii()
    assert latex.isprintable()


@needs_latex
def test_figures_and_awkward_tables_fit_two_columns(tmp_path):
    draw_figures([], tmp_path, [make_study()], PAPER)
    name = "α ≥ Łódź 北京 $\\input{x}_%"
    interval = "-1234.5 (-1200.0 to 1300.0)"
    tables = {
        "names": (["Name", name], [[name, "1"]], ["short", "number"], [name]),
        "wide": ([f"Column {n}" for n in range(14)], [[interval] * 14] * 3, ["number"] * 14, []),
        "long": (
            ["Row", "Words"],
            [[str(n), "a few words"] for n in range(150)],
            ["short"] * 2,
            [],
        ),
        "prose": (["Path", "Why"], [["W" * 300, "word " * 900]], ["long"] * 2, ["note " * 400]),
    }
    for stem, (columns, rows, kinds, notes) in tables.items():
        orders = [1 if kind == "number" else None for kind in kinds]
        table = Table(stem, name, columns, [list(map(Cell, row, orders)) for row in rows], notes)
        (tmp_path / f"{stem}.tex").write_text(as_latex(table), encoding="ascii")
    done = typeset(tmp_path)
    assert (done.returncode, done.stdout) == (0, "Files: 10. Faults: 0.\n")


@needs_latex
def test_every_letter_compiles_without_a_package(tmp_path):
    letters = [letter for letter in map(chr, range(0x3000)) if settable(letter) == letter]
    assert set("Łéǎẁα≥°€") < set(letters)
    lines = (rf"a{escape(letter)}a\par" for letter in letters)
    (tmp_path / "letters.tex").write_text("\n".join(lines), encoding="ascii")
    done = typeset(tmp_path)
    assert (done.returncode, done.stdout) == (0, "Files: 1. Faults: 0.\n")


@needs_latex
def test_typesetting_names_the_file_that_is_too_wide(tmp_path):
    (tmp_path / "wide.tex").write_text(r"\noindent\rule{4in}{1pt}\par")
    done = typeset(tmp_path)
    assert done.returncode == 1
    assert "wide.tex: Overfull" in done.stdout
