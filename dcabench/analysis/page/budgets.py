"""The engineer's question: what to run under a budget, and what a million documents cost."""

from collections.abc import Sequence

from dcabench.analysis.cautions import accuracy_cautions
from dcabench.analysis.energy import total_joules
from dcabench.analysis.findings.crossovers import SPEED
from dcabench.analysis.findings.frontier import Advice, Budget
from dcabench.analysis.formatting import MIB, SeriesKey, counted, mebibytes, one_line, rounded
from dcabench.analysis.page.measurements import COST_NOTE, costs, energy_note, identity
from dcabench.analysis.page.tables import Table, number
from dcabench.analysis.quantities import peak_bytes
from dcabench.core.records import Record

_MILLION = 1e6
_JOULES_PER_KWH = 3.6e6


def limits(budget: Budget) -> str:
    parts = []
    if budget.seconds is not None:
        parts.append(f"{budget.seconds * 1e3:g} ms per document")
    if budget.memory_bytes is not None:
        parts.append(f"{budget.memory_bytes / MIB:g} MiB")
    return f"within {' and '.join(parts)}" if parts else "with no budget"


def answers(advice: Sequence[Advice], budget: Budget) -> list[str]:
    found = [_answer(one, budget) for one in advice if one.scored or not one.options]
    if unscored := dict.fromkeys(one.setup for one in advice if not one.scored):
        some = len(unscored) < len({one.setup for one in advice})
        where = f" for {', '.join(setup.label for setup in unscored)}" if some else ""
        found.append(
            f"No accuracy was measured{where}: that takes trained weights and gold labels. "
            "The table of choices gives each method's cost at the most candidates, "
            f"{limits(budget)}."
        )
    return found


def _answer(advice: Advice, budget: Budget) -> str:
    length = "" if advice.mentions is None else f"At {counted(advice.mentions, 'mention')}: "
    if (best := advice.best) is None:
        which = "point with an accuracy" if advice.options else "point"
        return advice.setup.about(f"{length}No measured {which} is {limits(budget)}.")
    metric = one_line(advice.setup.labels.accuracy)
    text = f"{length}The best {metric} {limits(budget)} is {_describe(best)}"
    if advice.thrifty:
        text += f" The fastest within its 95% interval is {_describe(advice.thrifty)}"
    return advice.setup.about(text)


def _describe(record: Record) -> str:
    series, peak, energy = SeriesKey.of(record.point), peak_bytes(record), _kilowatt_hours(record)
    memory = "" if peak is None else f" and {mebibytes(peak)} MiB"
    return (
        f"{100 * (record.accuracy or 0):.2f}%, from {series.label} with "
        f"{counted(record.point.candidates, 'candidate')}: "
        f"{rounded(1e3 * (SPEED.cost(record) or 0))} ms per document{memory}, or "
        f"{rounded(_hours(record))} hours{f' and {rounded(energy)} kWh' if energy else ''} "
        "for a million."
    )


def _hours(record: Record) -> float:
    return (SPEED.cost(record) or 0) * _MILLION / 3600


def _kilowatt_hours(record: Record) -> float | None:
    joules = total_joules(record).gross_per_doc
    return None if joules is None else joules * _MILLION / _JOULES_PER_KWH


def choices_table(name: str, task: str, advice: Sequence[Advice], budget: Budget) -> Table:
    rows = [
        identity(one.setup, record)
        | costs(one.setup, record)
        | {
            "Hours per million": number(_hours(record)),
            "kWh per million": number(_kilowatt_hours(record)),
        }
        for one in advice
        for record in one.options
    ]
    records = [record for one in advice for record in one.options]
    notes = [
        "Each method's most accurate point or, without trained weights, its fastest at the most "
        "candidates; and every point that is more accurate than all faster ones. A million "
        "documents are like those measured and go through one worker, loading apart.",
        COST_NOTE,
        *energy_note(records),
        *accuracy_cautions(records, brief=True),
    ]
    return Table.of(name, f"{task}: choices {limits(budget)}", rows, notes)
