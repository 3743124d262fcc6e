"""The report: one HTML page that needs no other file."""

from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from importlib.resources import files
from pathlib import Path

import jinja2

from dcabench.analysis.claims.verdicts import POLICY
from dcabench.analysis.figures import Drawn
from dcabench.analysis.findings.frontier import Budget
from dcabench.analysis.page.contents import Contents, compose
from dcabench.analysis.page.gallery import gallery
from dcabench.analysis.page.terms import Glossary
from dcabench.core.files import write_atomically
from dcabench.core.records import Run
from dcabench.core.studies import Study

_NO_BUDGET = Budget()
_SCRIPTS = ("estimates.js", "chooser.js", "tables.js", "page.js")


def write_report(
    runs: Sequence[Run],
    path: Path,
    *,
    drawn: Drawn | None = None,
    studies: Sequence[Study] = (),
    budget: Budget = _NO_BUDGET,
    price_per_hour: float | None = None,
    about: str = "",
) -> Contents:
    """Write the page, and return what it says.

    Drawing takes most of the time, so pass as `drawn` what `draw_figures` returned for these runs.
    """
    contents = compose(runs, studies, budget, price_per_hour)
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda text: b64encode(text.encode()).decode()
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    script = "\n".join(['"use strict";', *map(_asset, _SCRIPTS)])
    page = environment.get_template("template.html").render(
        report=contents,
        about=about,
        gallery=gallery(contents.setups, studies, drawn),
        glossary=Glossary(),
        policy=POLICY,
        style=_asset("report.css"),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )
    write_atomically(path, page.encode())
    return contents


def _asset(name: str) -> str:
    return files(__name__).joinpath("assets", name).read_text(encoding="utf-8")
