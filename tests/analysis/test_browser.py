"""The report in headless Chromium."""

import csv
import io
import itertools
import math
import re
import shutil
from dataclasses import replace
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest
from matplotlib.image import imread

from dcabench import evaluate_checkpoint
from dcabench.analysis.figures import Drawn, draw_figures
from dcabench.analysis.metrics import P99, TIME, TOTAL_MEMORY, with_prices
from dcabench.analysis.page import write_report
from dcabench.analysis.sources import load_sources
from dcabench.core.options import Prices
from dcabench.core.records import Call, Notice, NoticeKind
from made_up_mistakes import LAST, MARKUP, write_answers, write_workload
from made_up_runs import (
    AUDIT,
    BUSY,
    LEAK,
    MIB,
    exported,
    make_accounted,
    make_failure,
    make_field,
    make_lawful,
    make_pipelines,
    make_point,
    make_queue,
    make_record,
    make_run,
    make_study,
    make_sweep,
    store_run,
)

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = next(filter(None, map(shutil.which, ("google-chrome", "chromium"))), None)
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH"),
]
NAME = '=1+1,"<i>mine</i>' + "x" * 60
NO_FIGURES = Drawn([], [], [])


def milliseconds(method, mentions, candidates):
    size = mentions * candidates
    return size / 100 if method == "dca" else size**2 / 20_000


def grid_run():
    """Exact power laws. The rival is doubtful at the smallest size, and fails at the largest."""
    records = []
    for method, total in (("dca", 300), ("deep-ed", 400)):
        for mentions in (10, 40, 160):
            for count in (10, 40):
                point = make_point(method=method, mentions=mentions, candidates=count)
                rival = method == "deep-ed"
                record = make_accounted(
                    point,
                    milliseconds(method, mentions, count) / 1e3,
                    total,
                    calls=[Call(documents=1, mentions=mentions, candidates=mentions * count)] * 2,
                    notices=[Notice(NoticeKind.OTHER, "noisy machine")]
                    * (rival and mentions == count == 10),
                )
                failed = rival and (mentions, count) == (160, 40)
                records.append(make_failure(point) if failed else record)
    return make_run(records, "grid")


def real_run():
    """Documents of 19 mentions, which have at most 12 candidates each whatever the limit."""
    field = (
        ("dca", 0.002, 0.92, []),
        ("deep-ed", 0.006, 0.94, []),
        (NAME, 0.001, 0.99, ["cached"]),
    )
    records = [
        make_accounted(
            make_point(method=method, workload="jsonl", candidates=count),
            seconds,
            calls=[Call(documents=1, mentions=n, candidates=n * min(count, 12)) for n in (9, 29)],
            accuracy=accuracy - 0.01 * (count == 10),
            accuracy_interval=(accuracy - 0.015, accuracy + 0.005),
            notices=[Notice(NoticeKind.REMEMBERS_DOCUMENTS, text) for text in unranked],
            audit=AUDIT,
        )
        for method, seconds, accuracy, unranked in field
        for count in (10, 30)
    ]
    return make_run(records, "real")


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])


@pytest.fixture
def visit(browser):
    """Opens pages, none of which may raise an error or load anything."""
    pages, faults = [], []

    def open_page(path, width=1280, anchor="", **options):
        page = browser.new_page(viewport={"width": width, "height": 800}, **options)
        pages.append(page)
        own = (path.as_uri(), "data:")
        page.on("pageerror", faults.append)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda sent: sent.url.startswith(own) or faults.append(sent.url))
        page.goto(path.as_uri() + anchor)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not faults


@pytest.fixture(scope="module")
def choices(tmp_path_factory):
    path = tmp_path_factory.mktemp("choices") / "report.html"
    write_report([grid_run(), real_run()], path, drawn=NO_FIGURES)
    return path


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """A GPU run with energy and a failure, and a study."""
    path = tmp_path_factory.mktemp("whole") / "report.html"
    run = make_sweep(
        ("dca", "deep-ed", "ment-norm", "prior"),
        ["tuned"],
        (5, 10, 20, 35),
        energy=True,
        device="cuda",
        fails=lambda point: "oom" * (point.method == "deep-ed" and point.candidates == 35),
    )
    write_report([run], path, studies=[make_study()])
    return path


def choose(page, **values):
    """Fill in the form. Returns the answer, and each method's cells by heading."""
    for name, value in values.items():
        page.fill(f"#chooser [name={name}]", str(value))
    read = "rows => rows.map((row) => [...row.cells].map((cell) => cell.textContent))"
    headings, *rows = page.locator("#chooser tr").evaluate_all(read)
    cells = {row[0].removesuffix(" tuned"): dict(zip(headings, row, strict=True)) for row in rows}
    return page.inner_text("#chooser .answer"), cells


def saved(page, selector):
    with page.expect_download() as download:
        page.click(selector)
    return download.value.suggested_filename, download.value.path().read_text(encoding="utf-8-sig")


def figure_words(page, figure):
    svg = unquote(page.get_attribute(f"{figure} img", "src").partition(",")[2])
    return [*filter(None, map(str.strip, ElementTree.fromstring(svg).itertext()))]


def saved_rows(page, block):
    return list(csv.DictReader(io.StringIO(saved(page, f"{block} .csv")[1])))


def test_the_first_screen_and_the_links_of_the_claims(visit, whole):
    page = visit(whole)
    opening = page.inner_text("#summary > p")
    assert "Made-up H100" in opening
    assert "Nothing was timed on a GPU" not in opening
    keys = page.locator("#claims tbody b").all_inner_texts()
    assert " ".join(keys) == "C1 C2 C3a C3b C3c C4 C5 C6 T1 A1 A2 A3 A4 A5 A6"
    assert page.locator("#C1").bounding_box()["y"] < 540
    assert re.search(r"\d%", page.inner_text("#C6 td >> nth=1"))
    for claim, link, target in (
        ("C4", "Figure", "#figure-gpu_memory_vs_candidates"),
        ("C6", "Figure", "#figure-energy_vs_candidates"),
        ("A6", "Figure", "#figure-accuracy_vs_history"),
        ("A1", "Table", "#accuracy"),
        ("A3", "Table", "#ablation-hops"),
        ("C5", "Evidence", "#evidence-C5"),
    ):
        page.click(f"#{claim} a:text-is('{link}')")
        playwright.expect(page.locator(f"{target} :is(img, table)")).to_be_in_viewport()
        playwright.expect(page.locator("nav")).to_be_in_viewport()


def test_a_term_shows_its_meaning_where_it_first_appears(visit, whole):
    term = visit(whole, 390).locator("#C1 dfn:text-is('candidates')")
    term.click()
    assert "an entity" in term.evaluate("term => getComputedStyle(term, '::after').content")


def test_figures_are_vectors_and_keep_their_grey_strip(visit, whole):
    figure = "#figure-memory_vs_candidates"
    page = visit(whole, anchor=figure)
    assert all(page.locator("img").evaluate_all("all => all.map((image) => image.naturalWidth)"))
    assert "not to scale" in " ".join(figure_words(page, figure))
    pixels = imread(io.BytesIO(page.locator(f"{figure} img").screenshot()))[..., :3]
    grey = ((pixels > 0.85) & (pixels < 0.97)).all(axis=2)
    assert (grey.mean(axis=1) > 0.5).sum() > 15  # rows of pixels; grid lines make fewer


def test_energy_gpu_memory_and_failures(visit, whole):
    page = visit(whole)
    _, rows = choose(page, candidates=35)
    assert float(rows["DCA"]["J per document"]) > 0
    assert float(rows["DCA"]["Peak GPU MiB"]) > 0
    assert rows["Deep-ED"]["Within budgets"] == "no: failed"
    assert "needs more than 8 GiB" in page.inner_text("#failures")


def test_real_documents_state_their_real_sizes_and_cautions(visit, choices):
    page = visit(choices)
    answer, rows = choose(page, candidates=30)
    costs = "6.00 ms per document, 300 MiB in total, 3.0 MiB working"
    assert f"Most accurate: Deep-ED (tuned): {costs}, 94.00%" in answer
    assert "19 mentions, with 12 real candidates each" in answer
    assert rows["DCA"]["Documents, on average"] == "19 mentions, 12 real candidates"
    assert rows["DCA"]["Basis"] == "measured"
    assert rows[NAME]["Within budgets"] == "not ranked: remembers documents: cached"
    assert NAME not in answer
    assert all(LEAK in row["Notes"] for row in saved_rows(page, "#chooser"))
    assert page.locator("i").count() == 0


def test_between_measured_sizes(visit, choices):
    page = visit(choices)
    answer, rows = choose(page, mentions=25, candidates=30)
    assert "so this is from (1) grid" in answer
    assert "documents ((2) real, at 19 mentions and 30 candidates): Deep-ED, 94.00%" in answer
    assert rows["DCA"]["In-KB accuracy (%) in (2) real"] == "92.00"
    assert LEAK in page.inner_text("#chooser aside")
    assert rows["DCA"]["ms per document"] == "≈\xa07.50"
    assert rows["DCA"]["Basis"].startswith("interpolated between 10 and 40 mentions, and 10 and 40")
    ours, theirs, _ = saved_rows(page, "#chooser")
    assert math.isclose(
        float(theirs["ms per document"]), milliseconds("deep-ed", 25, 30), rel_tol=1e-3
    )
    assert (ours["Warnings"], theirs["Warnings"]) == ("", "noisy machine")


def test_nothing_is_guessed_towards_a_failure_or_beyond_the_sizes(visit, choices):
    page = visit(choices)
    _, rows = choose(page, mentions=100, candidates=30)
    assert rows["Deep-ED"]["ms per document"] == ""
    assert rows["Deep-ED"]["Basis"].endswith("at 160 mentions and 40 candidates")
    assert "covers your size, and nothing" in choose(page, mentions=1000)[0]
    assert page.is_hidden("#chooser table")
    assert choose(page, mentions=-3)[0].startswith("Mentions per document: ")
    choose(page, mentions=1000)
    page.click("text=Use a measured size")
    assert choose(page)[1]["DCA"]["Basis"] == "measured"


def test_budgets_from_flags_and_from_the_form(visit, tmp_path):
    path = tmp_path / "report.html"
    budget = {TIME: 0.005, TOTAL_MEMORY: 300 * MIB}
    runs = with_prices([real_run()], Prices(price_per_hour=9))
    write_report(runs, path, drawn=NO_FIGURES, budget=budget)
    page = visit(path)
    answer, rows = choose(page)
    assert answer.startswith("Most accurate, fastest, smallest: DCA (tuned)")
    assert rows["Deep-ED"]["Within budgets"] == "no: time too high"
    assert rows["DCA"]["Cost per million"] == "5.00"
    answer, rows = choose(page, total=299, accuracy=93)
    assert answer.startswith("No ranked method is within these budgets")
    assert rows["DCA"]["Within budgets"] == "no: total memory too high, accuracy too low"


@pytest.mark.parametrize(("rival", "tied"), [((11, 22.1, 32.9), False), ((12, 19, 33), True)])
def test_a_tie_is_judged_by_the_paired_ratio_and_not_by_overlapping_intervals(
    visit, tmp_path, rival, tied
):
    def timed(method, milliseconds):
        record = make_record(make_point(method=method), [ms / 1e3 for ms in milliseconds])
        sets = [replace(one, set_id=f"a-{n}") for n, one in enumerate(record.timings)]
        return replace(record, timings=sets)

    run = make_run([timed("dca", (10, 20, 30)), timed("deep-ed", rival)])
    write_report([run], path := tmp_path / "report.html", drawn=NO_FIGURES)
    answer, _ = choose(visit(path))
    assert answer.startswith("Fastest, smallest: DCA")
    assert ("cannot tell its time from that of Deep-ED" in answer) == tied


def test_sorting_filtering_and_saving(visit, choices):
    page = visit(choices, anchor="#measurements-1")
    times = []
    for _ in range(2):
        page.click("#measurements-1 th :text-is('ms per document')")
        times.append([float(row["ms per document"]) for row in saved_rows(page, "#measurements-1")])
    assert len(times[0]) == 11
    assert times[0] == sorted(times[0]) == times[1][::-1]
    page.fill("#measurements-1 [type=search]", "DEEP 160")
    assert page.inner_text("#measurements-1 output") == "1 of 11 rows"
    (row,) = saved_rows(page, "#measurements-1")
    assert float(row["ms per document, low"]) < 128 < float(row["ms per document, high"])

    page.fill("#measurements-1 [type=search]", "")
    page.click("#measurements-1 .doubt")
    playwright.expect(page.locator("#warnings :text('noisy machine')")).to_be_in_viewport()
    page.click("#measurements-1 :text-is('Machine and command')")
    playwright.expect(page.locator("#run-1 pre")).to_be_in_viewport()

    page.click("#measurements-2 summary")
    assert f"'{NAME} (unranked)" in [row["Method"] for row in saved_rows(page, "#measurements-2")]


@pytest.mark.parametrize("report", ["whole", "choices"])
def test_a_phone_keeps_the_labels_in_view(visit, request, report):
    page = visit(request.getfixturevalue(report), 390)
    page.locator("details").evaluate_all("all => all.forEach((fold) => { fold.open = true; })")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.locator("#C1 th").bounding_box()["width"] > 300
    box = page.locator("[id^=measurements] .scroll").first
    box.scroll_into_view_if_needed()
    assert box.evaluate("box => (box.scrollTo(9999, 9999), box.scrollLeft)") > 200
    for label in ("tbody tr:last-child th", "thead th:last-child"):
        playwright.expect(box.locator(label)).to_be_in_viewport(ratio=0.9)


def test_dark_mode(visit, choices):
    def brightness(scheme):
        return imread(io.BytesIO(visit(choices, color_scheme=scheme).screenshot()))[..., :3].mean()

    assert brightness("dark") < 0.3 < 0.7 < brightness("light")


def test_without_scripts_the_advice_is_in_words(visit, choices):
    page = visit(choices, java_script_enabled=False)
    assert page.is_hidden("#chooser")
    assert "on average 12.0, in documents of 19.0 mentions" in page.inner_text("#advice")


def test_printing_unfolds_everything(visit, tmp_path):
    run = make_lawful(backends=["tuned"])
    write_report([replace(run, name=NAME)], tmp_path / "report.html", drawn=NO_FIGURES)
    page = visit(tmp_path / "report.html")
    folded = page.locator("details:not([open])")
    before = folded.count()
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert before > folded.count() == 0
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    assert folded.count() == before
    assert 3 <= len(re.findall(rb"/Type /Page\b", page.pdf())) <= 20


@pytest.fixture(scope="module")
def published(browser, tmp_path_factory):
    """One open page of a map without percentiles, real text, a frontier and a study."""
    folder = tmp_path_factory.mktemp("published")

    def sized(method, seconds, total, peak, lengths=None, **fields):
        """At two caps. Documents of their own lengths have at most 12 real candidates."""
        for length, cap in itertools.product(lengths or [None], (10, 40)):
            workload, real = ("synthetic", cap) if lengths else ("jsonl", min(cap - 5, 12))
            point = make_point(method=method, candidates=cap, mentions=length, workload=workload)
            call = Call(documents=1, mentions=length or 19, candidates=(length or 19) * real)
            record = make_accounted(point, seconds, total, calls=[call] * 2, **fields)
            memory = replace(record.memory, host_peak_bytes=peak * MIB)
            yield replace(record, memory=memory, notices=[BUSY] * (seconds > 0.05 and cap == 40))

    grid = {"lengths": (10, 80), "latency_s": {}}
    costs = [*sized("dca", 0.02, 310, 1, **grid), *sized("deep-ed", 0.06, 300, 40, **grid)]
    costs += sized("ment-norm", 0.01, 400, 0, **grid)
    real = [
        *sized("dca", 0.02, 310, 1, accuracy=0.9, accuracy_interval=(0.88, 0.92)),
        *sized("deep-ed", 0.06, 300, 9, accuracy=0.8),
    ]
    real += sized("ment-norm", 0.04, 400, 20, accuracy=0.75)
    real += sized("prior", 0.001, 200, 0, accuracy=0.7)
    aida = make_run(real)
    titled = [replace(r, traits=replace(r.traits, title="Prior")) for r in aida.records[-2:]]
    store_run(folder / "aida", replace(aida, records=[*aida.records[:-2], *titled]))
    store_run(folder / "map", make_run(costs))
    store_run(folder / "field", make_field())
    runs = load_sources(
        [folder / name for name in ("aida", "map", "field")], {"jsonl": "AIDA"}
    ).runs
    only = ["time_vs_candidates"]
    drawn = draw_figures(runs[:1], folder / "figures", only=only)
    drawn.pictures.extend(draw_figures(runs[2:], folder, only=["accuracy_vs_time"]).pictures)
    contents = write_report(runs, folder / "report.html", drawn=drawn, studies=[make_study()])
    page = browser.new_page()
    page.goto((folder / "report.html").as_uri())
    page.locator("details").evaluate_all("all => all.forEach((fold) => { fold.open = true; })")
    yield page, exported(contents)
    page.close()


@pytest.mark.parametrize(
    ("budget", "words"), [({"p99": 100_000}, "99th percentile"), ({"accuracy": 50}, "accuracy")]
)
def test_what_was_not_measured_never_reads_as_no(published, budget, words):
    page, _ = published
    size = {"mentions": 50, "candidates": 30, "p99": "", "accuracy": ""}
    answer, rows = choose(page, **size | budget)
    assert "No ranked method" not in answer
    assert f"Not known for Ment-Norm, DCA, Deep-ED: {words} not measured at this size" in answer
    assert "Fastest: Ment-Norm" in answer
    assert rows["DCA"]["Within budgets"] == f"not known: {words} not measured"
    assert choose(page, ms=15)[1]["DCA"]["Within budgets"] == "no: time too high"
    choose(page, **size, ms="")


def test_the_chooser_names_the_smallest_and_the_methods_that_it_cannot_compare(published):
    page, _ = published
    assert "Fastest, smallest: Prior" in choose(page, mentions=19, candidates=30)[0]
    answer, rows = choose(page, mentions=20)
    assert "Not measured at this size, and so not compared: Prior." in answer
    assert rows["Prior"]["Within budgets"] == "not known"
    # Deep-ED's total is less, within the noise, and Ment-Norm's working memory is less.
    assert re.search(r"Smallest: DCA .* working memory decides", answer)
    assert re.search(r"Most accurate on other documents .*: DCA, about 90\.00%", answer)


def test_the_chooser_compares_only_like_with_like(visit, tmp_path):
    """A map in which only the prior has an accuracy, beside a run from raw text."""
    sizes = {"candidates": (10, 40), "mentions": (10, 80), "backends": ["tuned"]}
    lone = {"prior": {"accuracy": 0.74}}
    grid = make_lawful(
        lambda point: 0.001 * (1 + len(point.method)),
        lambda point: MIB,
        methods=("dca", "deep-ed", "prior"),
        extra=lambda point: lone.get(point.method, {}),
        name="map",
        **sizes,
    )
    runs = [make_pipelines(["dictionary"], "raw"), grid, make_lawful(candidates=[5], mentions=[5])]
    contents = write_report(runs, path := tmp_path / "report.html")
    assert any("Without an accuracy, and so not compared: DCA" in one for one in contents.answers)
    page = visit(path)
    assert page.locator("figure[id$=time_winners]").count() == 1
    answer = page.locator("[data-part=answer]")
    page.fill("[name=mentions]", "50")
    assert "No run that times the same work covers your size" in answer.inner_text()
    page.select_option("[name=data]", "1")
    assert "Most accurate:" not in answer.inner_text()
    assert re.search(r"Most accurate on other documents .*: DCA", answer.inner_text())
    assert "Accuracy was not measured on this data for DCA, Deep-ED." in answer.inner_text()


def test_a_figure_is_saved_for_a_paper_with_its_warnings_and_numbers(published):
    page, _ = published
    figure = "#figure-time_vs_candidates"
    with page.expect_download() as download:
        page.click(f"{figure} :text('PDF for a paper')")
    assert b"/MediaBox [ 0 0 218.16 " in download.value.path().read_bytes()  # one column
    caption = saved(page, f"{figure} :text('Its caption')")[1]
    assert "Doubtful (busy machine): Deep-ED (tuned) at 40 candidates." in caption
    name, numbers = saved(page, f"{figure} :text('CSV')")
    assert name == "time_vs_candidates.csv"
    assert len(list(csv.DictReader(io.StringIO(numbers)))) == 8


def test_latex_and_markdown_hold_the_rows_in_view_and_their_marks(published):
    page, files = published
    for name, block in (("measurements-2", "#measurements-2"), ("verdicts", "#summary")):
        for suffix in ("md", "tex"):
            file, text = saved(page, f"{block} [download$={suffix}]")
            assert (file, text) == (f"{name}.{suffix}", files[file])
    assert re.sub(r"(?s)\\begin\{table\*}.*?\\end\{table\*}\n", "", text).count("\n") == 1

    page.fill("#measurements-1 [type=search]", "40")
    for _ in range(2):
        page.click("#measurements-1 th :text-is('ms per document')")
    markdown, latex = (saved(page, f"#measurements-1 [download$={s}]")[1] for s in ("md", "tex"))
    assert re.findall(r"\| (\S+) \| tuned", markdown) == ["Deep-ED†", "Ment-Norm", "DCA", "Prior"]
    assert "† Doubtful: busy machine." in markdown
    names = re.findall(r"\n(\S+) & tuned", latex)
    assert names == [r"Deep-ED{\textdagger}", "Ment-Norm", "DCA", "Prior"]

    assert "| Method | Unit | 10 | 40 |" in files["sizes-1.md"]
    assert "| Deep-ED | ms/doc | 60.0 | 60.0† |" in files["sizes-1.md"]
    assert r"\begin{table}" in files["sizes-1.tex"]  # one column


def test_claims_give_their_sizes_link_to_their_rows_and_filter_by_verdict(published):
    page, _ = published
    assert "a mean of 5 to 12 candidates (caps of 10 and 40)" in page.inner_text("#evidence-C4")
    for claim, variants in (
        ("A3", ["None", "1-hop", "2-hop"]),
        ("A4", ["Average", "Soft", "Top-k"]),
    ):
        table = page.get_attribute(f"#{claim} a:text-is('Table')", "href")
        assert page.locator(f"{table} tbody td:nth-child(2)").all_inner_texts() == variants
    for verdict in ("supported", "not supported"):
        page.fill("#summary [type=search]", verdict)
        assert set(page.locator("#claims .badge:visible").all_inner_texts()) == {verdict}
    page.fill("#summary [type=search]", "")


def test_a_runs_first_screen_has_the_crossover_the_memory_and_the_untrained_weights(
    visit, tmp_path
):
    run = make_lawful(
        lambda point: 0.01 if point.method == "dca" else point.candidates / 1500,
        methods=("dca", "deep-ed"),
        backends=["tuned"],
        candidates=(5, 20, 35),
    )
    records = [replace(r, traits=replace(r.traits, needs_training=True)) for r in run.records]
    write_report([replace(run, records=records)], path := tmp_path / "a.html", drawn=NO_FIGURES)
    headline = visit(path, 390).locator(".headline")
    playwright.expect(headline).to_be_in_viewport(ratio=1)
    for words in ("faster than Deep-ED from 20", "2.0 MiB for DCA", "The weights are untrained"):
        assert words in headline.inner_text()


def test_figures_and_tables_share_their_names_and_name_the_data(published):
    page, _ = published
    words = figure_words(page, "#figure-accuracy_vs_time")
    names = page.locator("#measurements-3 tbody th").all_inner_texts()
    assert {"DCA", "DCA (encoder)"} < set(names)
    assert [words.count(name) for name in names] == [1] * 12  # beside its point, and in no legend
    assert "Workload: AIDA" in " ".join(words)
    assert "jsonl" not in page.inner_text("main") + " ".join(words)


def test_a_page_of_many_runs_leads_with_its_findings_and_draws_only_what_is_cited(visit, tmp_path):
    served = {"workload": "jsonl", "input": "raw", "candidates": 30}
    load = make_run([*make_queue(**served), *make_queue(190, workers=2, **served)], "load")
    runs = [make_pipelines(["dictionary"], "raw", 100), make_pipelines(), load]
    study = make_study({("dca-sl", ""): 90, ("dca-sl", "order=size"): 91, ("local", ""): 88})
    write_report(runs, path := tmp_path / "report.html", studies=[study], budget={P99: 0.05})
    page = visit(path)
    playwright.expect(page.locator("#highlights")).to_be_in_viewport(ratio=1)
    frontier, stages, gains, carried, claims, note = page.locator("#highlights p").all_inner_texts()
    assert note.count("Audit of the labels") == 1
    assert re.findall(r"[:;] ([^,]+), [\d.]+% in", frontier) == [
        *("Prior", "Local", "DCA"),
        *("Local (bert-base-NER)", "DCA (bert-base-NER)"),
    ]
    assert "DCA takes 6.20 ms per document, of which 32% look-up, 24% history" in stages
    assert re.search("over Local .* clearly ahead on “rare entity”[^“]* not corrected", gains)
    assert re.findall(r"serves (\d+) documents a second within", carried) == ["40", "80"]
    assert "1 supported, 1 inconclusive" in claims

    shown = page.locator("figure").evaluate_all("all => all.map((figure) => figure.id)")
    cited = page.locator("#summary a:text-is('Figure')").evaluate_all(
        "all => all.map((a) => a.hash)"
    )
    assert [f"#{figure}" for figure in shown] == cited
    assert len(shown) == 5
    words = figure_words(page, cited[0])
    names = page.locator("#measurements-2 tbody th").all_text_contents()
    assert [words.count(name) for name in names] == [1] * 11
    assert "(1) raw" in figure_words(page, cited[2])  # it has more mentions
    assert visit(path, 390).evaluate("document.documentElement.scrollWidth") == 390


def test_a_method_keeps_its_look_in_every_run_and_a_cut_band_says_so(visit, tmp_path):
    def wide(method):
        return [make_record(make_point(method=method, candidates=n), [0.01, 0.02]) for n in (5, 9)]

    looks = []
    for records in (wide("ment-norm"), wide("deep-ed") + wide("ment-norm")):
        run = make_run(records)
        drawn = draw_figures([run], tmp_path / str(len(records)), only=["time_vs_candidates"])
        write_report([run], path := tmp_path / f"{len(records)}.html", drawn=drawn)
        page = visit(path)
        assert "interval goes past the axis" in figure_words(page, "figure")
        svg = unquote(page.get_attribute("figure img", "src"))
        # The legend's last marker before the name. Its id is a hash of its shape and colour.
        looks.append(re.findall(r'<use xlink:href="(#\w+)"', svg.partition(">Ment-Norm<")[0])[-1])
    assert looks[0] == looks[1]


@pytest.fixture(scope="module")
def mistakes(tmp_path_factory):
    """Pages of two linkers that were given the mentions, and of answers from raw text."""
    folder = tmp_path_factory.mktemp("mistakes")
    workload, pages = write_workload(folder), (folder / "given.html", folder / "raw.html")
    evaluate_checkpoint(workload=workload, method=["prior", LAST], errors=pages[0])
    evaluate_checkpoint(workload=workload, answers=write_answers(folder / "a"), errors=pages[1])
    return pages


def shown_names(page, **filters):
    for name, label in filters.items():
        page.select_option(f"[name={name}]", label=label)
    return page.locator("article mark").all_text_contents()


def test_mistakes_filter_by_linker_slice_kind_and_disagreement(visit, mistakes):
    page = visit(mistakes[0])
    assert len(shown_names(page)) == 34
    assert shown_names(page, linker="prior") == ["Arno", "Arno", "Port Elst"]
    first = page.locator("article").first.inner_text()
    for words in "Arno (singer)", "gold ranks 2 of 2", "runner-up: Arno (singer)", "wrong choice":
        assert words in first
    assert shown_names(page, kind="not a candidate") == ["Port Elst"]
    assert shown_names(page, kind="any", slice="rare entity") == ["Arno", "Arno"]
    assert shown_names(page, linker=LAST) == []
    assert shown_names(page, rival="prior") == ["Arno", "Arno"]
    assert shown_names(page, rival=LAST) == []
    assert page.locator("#counts tbody td:nth-child(2)").all_text_contents() == ["2", "0"]


def test_mistakes_from_raw_text_have_their_kinds_and_text_stays_text(visit, mistakes):
    page = visit(mistakes[1], width=380)
    assert shown_names(page, kind="linked a NIL") == ["Zed"]
    assert shown_names(page, kind="not a mention") == ["sang"]
    assert shown_names(page, kind="abstained") == ["Port Elst"]
    assert shown_names(page, kind="not detected") == ["Pisa", *["Arno"] * 30]
    assert shown_names(page, kind="wrong choice") == ["Pisa"]
    assert page.locator("article").inner_text().count(MARKUP) == 2
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
