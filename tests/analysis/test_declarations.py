"""The analysis knows methods, tasks and data only by what runs and studies store."""

import ast
import re
from dataclasses import replace
from pathlib import Path
from typing import get_args

import pytest

import dcabench
from dcabench.analysis.claims import gather, judge_claims
from dcabench.analysis.claims.verdicts import Outcome
from dcabench.analysis.figures.close_ups import stage_colours
from dcabench.analysis.figures.styles import Styles
from dcabench.analysis.findings.crossovers import pairings
from dcabench.analysis.formatting import SeriesKey
from dcabench.analysis.page import write_report
from dcabench.analysis.page.contents import compose
from dcabench.analysis.setups import find_setups
from dcabench.analysis.sources import load_sources
from dcabench.core.declarations import NOT_COLLECTIVE, ONE_PASS, Traits
from dcabench.core.migration import upgrade_run
from dcabench.dca import Dca
from dcabench.linking.task import Linking
from dcabench.registry import is_bundled, load_method, method_names
from dcabench.store import load_run
from made_up_runs import (
    exported,
    make_lawful,
    make_point,
    make_record,
    make_run,
    papers_time,
    store_run,
)

HERE = Path(__file__).parent
BUNDLED = list(filter(is_bundled, method_names()))
DATA = ["aida", "pprforned", "synthetic", "conll", "litbank", "wned", "zelda", "kilt", "ncbi"]
PLAIN_WORDS = {"command", "local", "pairwise", "prior"}  # which have other meanings


@pytest.mark.parametrize("package", ["analysis", "training"])
def test_no_method_or_data_set_is_named(package):
    names = {*BUNDLED, *DATA}
    spelt = (name.replace("-", "[-_ ]?") for name in names - PLAIN_WORDS)
    pattern = re.compile(rf"(?<![a-z])({'|'.join(spelt)})(?![a-z])", re.IGNORECASE)
    folder = Path(dcabench.__file__).parent / package
    files = [path for path in folder.rglob("*") if path.suffix in (".py", ".html", ".js", ".css")]
    assert files
    for path in files:
        text = path.read_text(encoding="utf-8").replace("http-equiv", "")
        assert not pattern.findall(text), path
        if path.suffix == ".py":
            nodes = ast.walk(ast.parse(text))
            assert not names & {n.value for n in nodes if isinstance(n, ast.Constant)}, path


def test_bundled_methods_have_a_role_and_a_colour_of_their_own():
    methods = list(map(load_method, BUNDLED))
    assert all(Traits.of(method).role and Traits.of(method).colour for method in methods)
    assert len({(method.task, method.colour) for method in methods}) == len(methods)


def test_a_plug_in_inherits_nothing_and_is_told_of_a_slip():
    assert Traits.of(type("Mine", (Dca,), {})()) == Traits()
    for attribute, value in (("role", "fast"), ("colour", "red"), ("colour", None), ("title", 3)):
        with pytest.raises(ValueError, match=f"bad {attribute}"):
            Traits.of(type("Mine", (Dca,), {attribute: value})())


def test_declarations_are_stored_and_decide_races_colours_and_claims(tmp_path):
    traits = {
        "alone": Traits(role=NOT_COLLECTIVE, colour="#123456"),
        "theirs": Traits(colour="#123456"),
        "mine": Traits(role=ONE_PASS),
        "dca": Traits(),  # a name means nothing in a run that stores declarations
    }
    run = make_lawful(
        lambda p: papers_time(replace(p, method="dca" if p.method == "mine" else "other")),
        methods=traits,
        backends=["tuned"],
    )
    claims = replace(Linking.claims, subject="mine", baselines=("theirs",), titles={"mine": "Ours"})
    records = [replace(record, traits=traits[record.point.method]) for record in run.records]
    run = replace(run, manifest=replace(run.manifest, claims=claims), records=records)
    run = load_run(store_run(tmp_path, run))
    (setup,) = find_setups([run])
    pairs = [(ours.method, theirs.method) for ours, theirs in pairings(setup)]
    assert pairs == [("mine", "theirs"), ("mine", "dca")]
    styles = Styles(run.records)
    colours = [styles.line(series)["color"] for series in styles.order]
    assert colours[0] == "#123456"
    assert len(set(colours) - {Dca.colour}) == 4
    (speed,) = (verdict for verdict in judge_claims(gather([run])) if verdict.claim.key == "C5")
    assert (speed.claim.statement[:19], speed.outcome) == ("Ours is much faster", "supported")


def test_a_task_without_claims_gets_a_page(tmp_path):
    run = make_run([])
    run = replace(run, manifest=replace(run.manifest, stages=[], claims=None))
    assert write_report([upgrade_run(run)], tmp_path / "report.html").verdicts == []
    assert "declares no claims" in (tmp_path / "report.html").read_text(encoding="utf-8")


def markdown_columns(text):
    rows = [line.strip("|").split(" | ") for line in text.splitlines() if line.startswith("| ")]
    cells = ([cell.strip() for cell in column] for column in zip(*rows, strict=True))
    return {heading: tuple(column) for heading, *column in cells}


def test_files_without_declarations_give_the_columns_that_their_release_gave():
    sources = load_sources(
        [HERE.parent / "fixtures" / f"{kind}-format-1" for kind in ("run", "study")]
    )
    exports = exported(compose(sources.runs, sources.studies, {}))
    for stored in (HERE / "format-1-tables").iterdir():
        released = markdown_columns(stored.read_text(encoding="utf-8"))
        assert released
        today = markdown_columns(exports[stored.name])
        assert list(today)[: len(released)] == list(released), stored.name
        if stored.name.startswith("evidence"):  # its rows follow today's rules
            assert set(today["Source"]) <= {"run-format-1"}
            assert set(today["Finding"]) <= set(get_args(Outcome))
        elif stored.name == "verdicts.md":
            assert set(today["Verdict"]) <= set(get_args(Outcome))
            assert all(today[name] == released[name] for name in ("Claim", "Statement"))
        else:  # a method's title differs from its name only in capitals
            for heading, cells in released.items():
                assert str(today[heading]).lower() == str(cells).lower(), stored.name


def test_files_without_declarations_keep_their_colours():
    colours = {
        "dca": "#0072B2",
        "deep-ed": "#E69F00",
        "ment-norm": "#009E73",
        "rel-norm": "#CC79A7",
        "local": "#56B4E9",
        "prior": "#000000",
    }
    styles = Styles(make_run([make_record(make_point(method=name)) for name in colours]).records)
    assert {name: styles.line(SeriesKey(name, "", "tuned"))["color"] for name in colours} == colours


def test_a_stage_keeps_its_colour_whatever_stands_beside_it():
    names = ["other", "mine", *(stage.name for stage in reversed(Linking.stages))]
    together = stage_colours(names, Linking.stages)
    assert list(together) == [*(stage.name for stage in Linking.stages), "mine", "other"]
    assert len(set(together.values())) == len(names)
    assert all(stage_colours([name], Linking.stages) == {name: together[name]} for name in names)
