"""What `evaluate` prints, made from the object that it gives as JSON."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from dcabench.analysis.formatting import one_line
from dcabench.analysis.tables import Row, Table, as_text, number
from dcabench.core.audit_text import audit_lines
from dcabench.core.interfaces import RAW, SPANS
from dcabench.core.records import DIAGNOSTIC, Audit
from dcabench.core.statistics import Estimate


def evaluation_text(found: dict[str, Any]) -> str:
    results = found.get("methods", [found])
    blocks = ["\n".join(_lines(result)) for result in results]
    if "differences" in found:
        *tables, last = _differences_tables(found)
        blocks += map(as_text, [*tables, replace(last, notes=found["notes"])])
    return "\n".join(["\n\n".join(blocks), *_cautions(results, brief=False)])


def page_notes(results: Sequence[dict[str, Any]]) -> list[str]:
    """What the page of mistakes says of its linkers and data."""
    headline = rates(results[0])[0]
    scores = "; ".join(f"{result['method']} {result[headline]:.2%}" for result in results)
    return [
        f"{_title(results[0], 'Scored')}. {headline.capitalize()}: {scores}.",
        *_cautions(results, brief=True),
        "This page quotes the documents, so their terms of use apply to it.",
    ]


def _cautions(results: Sequence[dict[str, Any]], *, brief: bool) -> Iterator[str]:
    if audit := next((result["audit"] for result in results if "audit" in result), None):
        yield from audit_lines(Audit(**audit), brief=brief)
    if any(result["diagnostic"] for result in results):
        yield DIAGNOSTIC


def rates(result: dict[str, Any]) -> list[str]:
    """The names of the metrics that have intervals, the headline first."""
    return [name for name in result if f"{name}_low" in result]


def _title(result: dict[str, Any], subject: str) -> str:
    taken = result["documents"] if result["whole_split"] else f"the first {result['documents']}"
    start = f", from {result['input']}" if result["input"] in (SPANS, RAW) else ""
    return (
        f"{one_line(subject)} on {result['workload']}, {result['split']}; documents: {taken}, "
        f"candidates: {result['candidates']}{start}"
    )


def _lines(result: dict[str, Any]) -> Iterator[str]:
    yield _title(result, result["method"])
    for name in rates(result):
        if result[name] or name != "unknown_answers":
            low, high = result[f"{name}_low"], result[f"{name}_high"]
            interval = "" if low is None else f"   95% interval {low:.2%} to {high:.2%}"
            yield f"{name:18}{result[name]:8.2%}{interval}"
    for name in ("true_positives", "false_positives", "false_negatives"):
        if name in result:
            yield f"{name:18}{result[name]:8,}"
    if "warning" in result:
        yield f"warning: {result['warning']}"


def _differences_tables(found: dict[str, Any]) -> Iterator[Table]:
    metric = rates(found["methods"][0])[0]
    for method, own in itertools.groupby(found["differences"], lambda one: one["method"]):
        rows: list[Row] = [
            {
                "slice": one["slice"],
                "mentions": number(one["mentions"], 0),
                "points (95% interval)": number(
                    Estimate(one["difference"], one["low"], one["high"]).scaled(100), 2
                ),
                "": one["outcome"],
            }
            for one in own
        ]
        against = found["methods"][0]["method"]
        yield Table.of("", f"{method} against {against}, in {metric}, paired by document", rows)
