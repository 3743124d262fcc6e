"""A comparison as rows, and as text for a terminal, Markdown or JSON."""

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, fields

from dcabench.analysis import tables
from dcabench.analysis.comparison import ANSWERS, FAILING, Comparison, Finding
from dcabench.analysis.formatting import SeriesKey, listed, one_line, size_label
from dcabench.analysis.metrics import ACCURACY, METRICS, PERCENT, Metric, by_column
from dcabench.analysis.tables import Cell, Row, Table
from dcabench.core.records import FORMAT_VERSION, Point

_COLUMNS = ("point", "quantity", "old", "new", "change", "95% interval", "verdict", "detail")
_SETUP = ("task", "device", "threads", "batch_size", "phase", "input")


def rows(comparison: Comparison) -> list[dict[str, object]]:
    """One row for each finding, after its point's fields. The newer are last: no column moves."""
    own = [field.name for field in fields(Finding) if field.name != "point"]
    found = []
    for finding in comparison.findings:
        row = asdict(finding.point) | {name: getattr(finding, name) for name in own}
        for name in ("input", "rate", "workers"):
            row[name] = row.pop(name)
        found.append(row)
    return found


def as_json(comparison: Comparison) -> str:
    content = {
        "format_version": FORMAT_VERSION,
        "old": comparison.old,
        "new": comparison.new,
        "passed": comparison.passed,
        "thresholds": asdict(comparison.thresholds),
        "machine_independent": comparison.machine_independent,
        "notes": comparison.notes,
        "rows": rows(comparison),
    }
    return json.dumps(content, indent=2)


def as_text(comparison: Comparison) -> str:
    """The conclusion comes last, where a terminal stops."""
    table = _table(comparison, "", [*_explanations(comparison), _conclusion(comparison)])
    return tables.as_text(table, group="point", remark="detail")


def as_markdown(comparison: Comparison) -> str:
    table = _table(comparison, _conclusion(comparison), _explanations(comparison))
    return tables.as_markdown(table).rstrip("\n")


def _table(comparison: Comparison, title: str, notes: list[str]) -> Table:
    label = _labeller(comparison)
    body = [{"point": label(finding.point), **_cells(finding)} for finding in comparison.findings]
    return Table.of("comparison", title, body, notes, _COLUMNS)


def _labeller(comparison: Comparison) -> Callable[[Point], str]:
    """Names a point by its series and size, and by whatever else tells it from the others."""
    points = [finding.point for finding in comparison.findings]
    varying = [name for name in _SETUP if len({getattr(point, name) for point in points}) > 1]

    def label(point: Point) -> str:
        setup = [f"{name.replace('_', ' ')} {getattr(point, name)}" for name in varying]
        return one_line(", ".join([SeriesKey.of(point).label, size_label(point), *setup]))

    return label


def _metric(quantity: str) -> Metric | None:
    """The metric whose unit a finding is in. Same answers are a share, like accuracy."""
    return ACCURACY if quantity == ANSWERS else by_column(quantity)


def _cells(finding: Finding) -> Row:
    failing, old, new = finding.verdict in FAILING, finding.old, finding.new
    row: dict[str, Cell | str] = {
        "quantity": finding.quantity,
        "verdict": Cell(finding.verdict.upper() if failing else finding.verdict, strong=failing),
        "detail": finding.detail,
    }
    if (metric := _metric(finding.quantity)) is None:
        return row
    row["quantity"] = "same answers %" if finding.quantity == ANSWERS else metric.short
    row |= {"old": Cell(metric.text(old), old), "new": Cell(metric.text(new), new)}
    if metric.unit is PERCENT and old is not None and new is not None:
        row["change"] = Cell(f"{100 * (new - old):+z.2f} pt", new - old)
    elif finding.ratio is not None:
        row["change"] = Cell(f"{finding.ratio - 1:+z.1%}", finding.ratio)
    if (low := finding.ratio_low) is not None and (high := finding.ratio_high) is not None:
        row["95% interval"] = Cell(f"{_percent(low)} to {_percent(high)}", low)
    return row


def _percent(ratio: float) -> str:
    """Two processes that disagree can give an interval without any useful end."""
    return f"{ratio - 1:+z.1%}" if ratio < 1000 else "any"


def _explanations(comparison: Comparison) -> list[str]:
    limits = comparison.thresholds
    time = "not compared" if comparison.machine_independent else f"+{limits.time:g}%"
    lines = [
        f"Thresholds: time {time}, memory +{limits.memory:g}%, "
        f"operations +{limits.operations:g}%, accuracy -{limits.accuracy:g} points."
    ]
    judged = {finding.quantity for finding in comparison.findings}
    if slacks := [
        f"{metric.label.lower()} by {metric.slack * metric.unit.scale:g} {metric.unit.symbol}"
        for metric in METRICS
        if metric.slack and metric.column in judged
    ]:
        lines[0] += f" These must also change by an amount: {listed(slacks)}."
    if any(finding.verdict in ("higher", "lower") for finding in comparison.findings):
        lines.append(
            "higher, lower: past the time threshold. These have no interval, and never fail."
        )
    if any(finding.verdict == "unclear" for finding in comparison.findings):
        lines.append(f"unclear: {comparison.unclear}")
    return lines + comparison.notes


def _conclusion(comparison: Comparison) -> str:
    counts = Counter(finding.verdict for finding in comparison.findings)
    order = sorted(counts, key=lambda verdict: (verdict not in FAILING, verdict))
    return one_line(
        f"{'Passed' if comparison.passed else 'FAILED'}: {comparison.new} against "
        f"{comparison.old} ({', '.join(f'{verdict}: {counts[verdict]}' for verdict in order)})."
    )
