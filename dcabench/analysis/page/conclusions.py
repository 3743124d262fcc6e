"""The tables of verdicts, crossovers and growth."""

from collections.abc import Iterable, Mapping, Sequence

from dcabench.analysis.claims.verdicts import POLICY, Verdict
from dcabench.analysis.findings.crossovers import crossovers
from dcabench.analysis.findings.scaling import Scaling
from dcabench.analysis.formatting import one_line
from dcabench.analysis.metrics import OPERATIONS, TIME
from dcabench.analysis.names import with_backend
from dcabench.analysis.setups import Curve, Setup
from dcabench.analysis.tables import Cell, Row, Table, number
from dcabench.core.records import Run
from dcabench.core.studies import Study


def verdicts_table(verdicts: Sequence[Verdict], cautions: Sequence[str]) -> Table:
    rows: list[Row] = [
        {
            "Claim": v.claim.key,
            "Statement": v.claim.statement,
            "Verdict": v.outcome,
            "Why": f"{v.finding} {v.note}".rstrip(),
        }
        for v in verdicts
    ]
    return Table.of("verdicts", "Verdicts", rows, [POLICY, *cautions])


def evidence_table(
    verdict: Verdict, sources: Mapping[str, Run | Study], cautions: Sequence[str] = ()
) -> Table:
    """`sources` holds every run and study, by the name that evidence gives it."""
    rows: list[Row] = [
        {
            "Source": Cell(one.source * (len(sources) > 1), source=sources.get(one.source)),
            "Basis": one.basis,
            "Finding": one.outcome,
            "Evidence": one.text,
            "Role": "decides" if one.decides else "check",
        }
        for one in sorted(verdict.evidence, key=lambda one: not one.decides)
    ]
    claim = verdict.claim
    title = f"{claim.key}: {claim.statement}"
    experiment = claim.experiment and f"Stated in advance: {claim.experiment}"
    notes = [experiment, verdict.basis, f"Rule: {claim.rule}", verdict.note, *cautions]
    return Table.of(f"evidence-{claim.key}", title, rows, [*filter(None, notes)])


def _along(curve: Curve) -> dict[str, Cell | str]:
    setup = curve.setup
    warnings = [warning for record in curve.records for warning in record.warnings]
    detail = one_line(f"{curve.series.backend}, at {curve.held}")
    return {
        "Setup": Cell(setup.name or "(training)" * setup.training, source=setup.run),
        "Method": Cell(setup.names[curve.series], warnings=warnings, detail=detail),
        "Backend": curve.series.backend,
        "Along": curve.axis,
        "At": curve.held,
    }


def crossovers_table(name: str, task: str, setups: Sequence[Setup]) -> Table:
    rows: dict[tuple[object, ...], dict[str, Cell | str]] = {}
    for found in (found for setup in setups for found in crossovers(setup)):
        curve = found.curve
        key = curve.setup, curve.series, curve.axis, curve.fixed, found.rival
        rival = curve.setup.names[found.rival]
        if found.rival.backend != curve.series.backend:
            rival = with_backend(rival, found.rival.backend)
        pairs = curve.setup.matched(curve.records, found.rival)
        against = Cell(rival, warnings=[one for _, theirs in pairs for one in theirs.warnings])
        row = rows.setdefault(key, _along(curve) | {"Against": against})
        sizes = list(found.outcomes)
        row.setdefault("Sizes", f"{sizes[0]} to {sizes[-1]}")
        row["In time" if found.metric is TIME else "In memory"] = found.summary
    note = (
        '"From N" means at N and at every larger size measured; nothing is interpolated. Faster: '
        "the 95% interval of the ratio excludes 1. Smaller: by over 10%, and by more than the "
        "meter's rounding. A tie: known to be within 10%, or within that rounding. Unclear: the "
        "interval is too wide to tell. A method that ran out of memory loses to one that "
        "finished, and so does a time-out, in time only."
    )
    return Table.of(name, f"{task}: crossovers", rows.values(), [note])


def growth_table(name: str, task: str, scalings: Iterable[Scaling]) -> Table:
    rows: dict[tuple[object, ...], Row] = {}
    drift = ""
    for scaling in scalings:
        curve, growth = scaling.curve, scaling.growth
        if scaling.metric is TIME and len(curve.records) > 1 and not scaling.paired:
            drift = ", or correcting for the machine's drift changes the law"
        backend = "any" if scaling.metric is OPERATIONS else curve.series.backend
        key = curve.setup, curve.series.model, backend, curve.axis, curve.fixed, scaling.metric
        fit: Row = {
            "Backend": backend,
            "Of": scaling.metric.subject.lower(),
            "Law": growth.law,
            "Exponent": number(growth.exponent, 2),
            "Overhead (%)": number(None if growth.overhead is None else 100 * growth.overhead, 0),
            "Sizes": scaling.span,
        }
        rows.setdefault(key, {**_along(curve), **fit})
    note = (
        "The fit is overhead + factor × size to the exponent, with a 95% bootstrap interval. "
        'Overhead is its share at the largest size. "Undecided": an exponential fits as well'
        f"{drift}. "
        "An exponent that noise hides is left out. "
        "Sizes are the means of what was run, not caps. Peaks under 1 MiB are left out."
    )
    return Table.of(name, f"{task}: growth", rows.values(), [note])
