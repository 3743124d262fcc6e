"""Formats an audit of the gold labels as lines of text or as CSV columns."""

from dcabench.core.records import Audit

_RECALL = "gold_recall"
FIGURES = {  # the words for each figure, by its column name
    _RECALL: "gold recall",
    "gold_listed_first": "gold listed first",
    "gold_dependent_lists": "lists that differ by gold",
    "golds_missing_from_kb": "golds missing from the knowledge base",
    "tokens_without_vectors": "words without vectors",
    "entities_without_vectors": "candidates without vectors",
}


def audit_columns(audit: Audit | None) -> dict[str, float | str | None]:
    """The audit's figures and warnings, as the CSV cells that go beside an accuracy."""
    audit = audit or Audit()
    figures = {name: audit.figures.get(name) for name in FIGURES}
    return figures | {"audit_warnings": " ".join(audit.warnings + audit.details)}


def audit_lines(*audits: Audit | None, brief: bool = False, where: str = "") -> list[str]:
    """Format audits as warnings and a line of figures. Several audits of a split give ranges.

    `brief` keeps every warning, and of the rest only gold recall. `where` qualifies the figures.
    """
    given = [audit for audit in audits if audit is not None]
    lines = [text for audit in given for text in audit.warnings + ([] if brief else audit.details)]
    figures = []
    for name in dict.fromkeys(name for audit in given for name in audit.figures):
        if name == _RECALL or not brief:
            shares = sorted(audit.figures[name] for audit in given if name in audit.figures)
            ends = dict.fromkeys(f"{share:.1%}" for share in (shares[0], shares[-1]))
            figures.append(f"{FIGURES.get(name, name.replace('_', ' '))} {' to '.join(ends)}")
    if figures:
        lines.append(f"Audit of the labels{where and f' {where}'}: {'; '.join(figures)}.")
    return list(dict.fromkeys(lines))
