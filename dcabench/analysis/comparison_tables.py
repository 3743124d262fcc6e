"""A comparison as rows, and as text for a terminal, Markdown or JSON."""

import json
import re
import textwrap
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, fields

from dcabench.analysis.accounts import TOTAL_MEMORY, accounts
from dcabench.analysis.comparison import (
    ACCURACY,
    ANSWERS,
    FAILING,
    GPU_MEMORY,
    MEMORY,
    OPERATIONS,
    PROCESS_SLACK,
    STATUS,
    TIME,
    Comparison,
    Finding,
)
from dcabench.analysis.formatting import MIB, SeriesKey, one_line, rounded, size_label
from dcabench.core.records import FORMAT_VERSION, Point

_WIDTH = 99
_UNITS = {  # the label, and what a value is multiplied by
    TIME: ("ms/doc", 1e3),
    MEMORY: ("peak MiB", 1 / MIB),
    GPU_MEMORY: ("GPU MiB", 1 / MIB),
    OPERATIONS: ("MFLOP/doc", 1e-6),
    ACCURACY: ("accuracy %", 100),
    ANSWERS: ("same answers %", 100),
    STATUS: ("status", 1),
    **{account.column: (account.label, account.scale) for account in accounts()},
}
_HEADER = ("quantity", "old", "new", "change", "95% interval", "verdict")
_SETUP = ("task", "device", "threads", "batch_size", "phase", "input")


def rows(comparison: Comparison) -> list[dict[str, object]]:
    """One row for each finding, after its point's fields. `input` is last, so no column moves."""
    own = [field.name for field in fields(Finding) if field.name != "point"]
    found = []
    for finding in comparison.findings:
        row = asdict(finding.point) | {name: getattr(finding, name) for name in own}
        row["input"] = row.pop("input")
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
    table = [(finding, _cells(finding)) for finding in comparison.findings]
    widths = [max(map(len, column)) for column in zip(_HEADER, *(c for _, c in table), strict=True)]

    def line(cells: tuple[str, ...]) -> str:
        numbers = map(str.rjust, cells[1:-1], widths[1:-1])
        return "  ".join(["", cells[0].ljust(widths[0]), *numbers, cells[-1]])

    label, previous = _labeller(comparison), None
    lines = [line(_HEADER)]
    for finding, cells in table:
        if finding.point != previous:
            lines += textwrap.wrap(label(previous := finding.point), _WIDTH)
        lines.append(line(cells))
        indent = " " * 6
        lines += textwrap.wrap(
            finding.detail, _WIDTH, initial_indent=indent, subsequent_indent=indent, max_lines=4
        )
    closing = [*_explanations(comparison), _conclusion(comparison)]
    return "\n".join([*lines, "", *(textwrap.fill(text, _WIDTH) for text in closing)])


def as_markdown(comparison: Comparison) -> str:
    label = _labeller(comparison)
    lines = [f"**{_escape(_conclusion(comparison))}**", ""]
    lines += [f"| point | {' | '.join(_HEADER)} | detail |", "|---|---|--:|--:|--:|--:|---|---|"]
    for finding in comparison.findings:
        *cells, verdict = _cells(finding)
        verdict = f"**{verdict}**" if finding.verdict in FAILING else verdict
        row = [_escape(label(finding.point)), *cells, verdict, _escape(finding.detail)]
        lines.append(f"| {' | '.join(row)} |")
    return "\n".join([*lines, "", *(f"- {_escape(text)}" for text in _explanations(comparison))])


def _escape(text: str) -> str:
    """Escape text for Markdown, so that it makes no markup, cell, formula, link or mention."""
    line = re.sub(
        r"^(\d+)([.)])(?= )", r"\1\\\2", re.sub(r"[\\`*_\[\]<>|&~$#!]|^[-+]", r"\\\g<0>", text)
    )
    # GitHub makes links of these even when they are escaped, unless something splits them.
    return re.sub(r"(@|:(?=//)|\bwww(?=\.))", "\\1\u2060", line, flags=re.IGNORECASE)


def _labeller(comparison: Comparison) -> Callable[[Point], str]:
    """Names a point by its series and size, and by whatever else tells it from the others."""
    points = [finding.point for finding in comparison.findings]
    varying = [name for name in _SETUP if len({getattr(point, name) for point in points}) > 1]

    def label(point: Point) -> str:
        setup = [f"{name.replace('_', ' ')} {getattr(point, name)}" for name in varying]
        return one_line(", ".join([SeriesKey.of(point).label, size_label(point), *setup]))

    return label


def _cells(finding: Finding) -> tuple[str, ...]:
    name, scale = _UNITS[finding.quantity]
    accuracy = finding.quantity in (ACCURACY, ANSWERS)
    old, new = (
        "" if value is None else f"{value * scale:.2f}" if accuracy else rounded(value * scale)
        for value in (finding.old, finding.new)
    )
    change = interval = ""
    if accuracy and finding.old is not None and finding.new is not None:
        change = f"{(finding.new - finding.old) * scale:+.2f} pt"
    elif finding.ratio is not None:
        change = f"{finding.ratio - 1:+.1%}"
    if finding.ratio_low is not None and finding.ratio_high is not None:
        interval = f"{finding.ratio_low - 1:+.1%} to {finding.ratio_high - 1:+.1%}"
    verdict = finding.verdict.upper() if finding.verdict in FAILING else finding.verdict
    return name, old, new, change, interval, verdict


def _explanations(comparison: Comparison) -> list[str]:
    limits = comparison.thresholds
    time = "not compared" if comparison.machine_independent else f"+{limits.time:g}%"
    lines = [
        f"Thresholds: time {time}, memory +{limits.memory:g}% (on the host, at least 1 MiB), "
        f"operations +{limits.operations:g}%, accuracy -{limits.accuracy:g} points."
    ]
    if any(finding.quantity == TOTAL_MEMORY.column for finding in comparison.findings):
        lines.append(f"Total and model memory must also change by {PROCESS_SLACK // MIB} MiB.")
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
