"""The report, and the page of mistakes. Each is one HTML page that needs no other file."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import replace
from hashlib import sha256
from importlib.resources import files
from pathlib import Path

import jinja2

from dcabench.analysis.claims.verdicts import POLICY
from dcabench.analysis.figures import Drawn
from dcabench.analysis.findings.frontier import Budget
from dcabench.analysis.formatting import distinct
from dcabench.analysis.latex import latex_blocks
from dcabench.analysis.metrics import P99
from dcabench.analysis.output import OutputFolder
from dcabench.analysis.page.contents import Contents, compose
from dcabench.analysis.page.gallery import gallery
from dcabench.analysis.page.terms import Glossary
from dcabench.analysis.tables import Block, Table, markdown_blocks
from dcabench.core.files import write_atomically
from dcabench.core.records import Run
from dcabench.core.studies import Study

_ROW_NAMES = ("Method", "System", "Basis")
# Exported tables keep the headings that programs may read. The page has plainer ones.
_HEADINGS = {"Setup": "Run", "Source": "Run", "Along": "Varied", "At": "Held at", "Of": "Cost"}


def write_report(
    runs: Sequence[Run],
    path: Path | OutputFolder,
    *,
    drawn: Drawn | None = None,
    studies: Sequence[Study] = (),
    budget: Budget | None = None,
    about: str = "",
) -> Contents:
    """Write the page, to a file or as a folder's `report.html`, and return what it says.

    Drawing takes most of the time, so pass as `drawn` what `draw_figures` returned for these runs.
    """
    if budget and P99 in budget:  # it replaces the sweep's --p99
        runs = [replace(r, manifest=replace(r.manifest, p99_budget_s=budget[P99])) for r in runs]
    contents = compose(runs, studies, budget or {})
    declared = [*(run.manifest.terms for run in runs), *(study.terms for study in studies)]
    page = _render(
        "template.html",
        ["report.css"],
        ["estimates.js", "chooser.js", "tables.js", "page.js"],
        report=contents,
        about=about,
        gallery=gallery(contents, drawn),
        glossary=Glossary(term for terms in declared for term in terms or ()),
        policy=POLICY,
    )
    if isinstance(path, OutputFolder):
        path.write("report", {"html": page.encode()})
    else:
        write_atomically(path, page.encode())
    return contents


def mistakes_page(subject: str, notes: Sequence[str], mistakes: Mapping[str, object]) -> str:
    """The page of `evaluate --errors`. Its script reads `mistakes`, which must be plain data."""
    styles, scripts = ["report.css", "mistakes.css"], ["mistakes.js"]
    return _render(
        "mistakes.html", styles, scripts, subject=subject, notes=notes, mistakes=mistakes
    )


def _render(template: str, styles: Sequence[str], scripts: Sequence[str], **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: b64encode(content).decode()
    environment.filters |= {"blocks": _blocks, "headings": _headings, "distinct": distinct}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    script = "\n".join(['"use strict";', *map(_asset, ["elements.js", *scripts])])
    return environment.get_template(template).render(
        style="".join(map(_asset, styles)),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        **values,
    )


def is_report(path: Path) -> bool:
    """Whether a file is a page that this or an earlier release wrote."""
    with path.open("rb") as file:
        return b"<title>dcabench: " in file.read(1024)


def _blocks(table: Table) -> dict[str, list[Block]]:
    return {"md": markdown_blocks(table), "tex": latex_blocks(table)}


def _headings(table: Table) -> list[tuple[int, str]]:
    """Each column's index and heading on the page, where the one that names the row leads."""
    columns = table.columns
    name = next((columns.index(column) for column in _ROW_NAMES if column in columns), 0)
    order = sorted(range(len(columns)), key=lambda index: index != name)
    return [(index, _HEADINGS.get(columns[index], columns[index])) for index in order]


def _asset(name: str) -> str:
    return files(__name__).joinpath("assets", name).read_text(encoding="utf-8")
