"""The engineer's question: what to run under a budget, and what a million documents cost."""

from collections.abc import Sequence

from dcabench.analysis.accounts import (
    MILLION,
    P99,
    TOTAL_MEMORY,
    accounts,
    cost_per_million,
    hours_per_million,
    total_bytes,
)
from dcabench.analysis.cautions import joint_cautions
from dcabench.analysis.energy import total_joules
from dcabench.analysis.findings.crossovers import SPEED
from dcabench.analysis.findings.frontier import Advice, Budget
from dcabench.analysis.formatting import (
    MIB,
    SeriesKey,
    counted,
    distinct,
    mebibytes,
    one_line,
    rounded,
)
from dcabench.analysis.page.measurements import (
    COST_NOTE,
    account_cells,
    cost_note,
    costs,
    energy_note,
    identity,
    mean_sizes,
    real_sizes,
)
from dcabench.analysis.page.names import model_name
from dcabench.analysis.page.tables import Table, number
from dcabench.analysis.quantities import peak_bytes
from dcabench.analysis.setups import unmetered_notes, unranked_notes
from dcabench.core.records import Record, Run

_JOULES_PER_KWH = 3.6e6


def limits(budget: Budget) -> str:
    parts = []
    if budget.seconds is not None:
        parts.append(f"{budget.seconds * 1e3:g} ms per document")
    if budget.memory_bytes is not None:
        parts.append(f"{budget.memory_bytes / MIB:g} MiB")
    if budget.total_memory_bytes is not None:
        parts.append(f"{budget.total_memory_bytes / MIB:g} MiB in total")
    if budget.p99_seconds is not None:
        parts.append(f"{budget.p99_seconds * 1e3:g} ms at the 99th percentile")
    return f"within {' and '.join(parts)}" if parts else "with no budget"


def answers(advice: Sequence[Advice], budget: Budget, price: float | None) -> list[str]:
    found = [_answer(one, budget, price) for one in advice if one.scored or not one.options]
    if unscored := dict.fromkeys(one.setup for one in advice if not one.scored):
        some = len(unscored) < len({one.setup for one in advice})
        where = f" for {', '.join(setup.label for setup in unscored)}" if some else ""
        found.append(
            f"No accuracy was measured{where}: that takes trained weights and gold labels. "
            "The table of choices gives each method's cost at the most candidates, "
            f"{limits(budget)}."
        )
    for setup in dict.fromkeys(one.setup for one in advice):
        if unknown := [record for one in advice if one.setup is setup for record in one.unknown]:
            names = distinct(SeriesKey.of(record.point).label for record in unknown)
            text = f"Left out where a cost that has a budget was not measured: {names}."
            found.append(setup.about(" ".join([text, *unmetered_notes(unknown)])))
        found += map(setup.about, unranked_notes(setup.records))
    return found


def _answer(advice: Advice, budget: Budget, price: float | None) -> str:
    length = "" if advice.mentions is None else f"At {counted(advice.mentions, 'mention')}: "
    if (best := advice.best) is None:
        which = "choice with an accuracy" if advice.options else "choice"
        return advice.setup.about(f"{length}No measured {which} is {limits(budget)}.")
    metric, run = one_line(advice.setup.labels.accuracy), advice.setup.run
    text = f"{length}The best {metric} {limits(budget)} is {_describe(run, best, price)}"
    if advice.thrifty:
        text += f" The fastest within its 95% interval is {_describe(run, advice.thrifty, price)}"
    return advice.setup.about(text)


def _describe(run: Run, record: Record, price: float | None) -> str:
    series, peak, energy = SeriesKey.of(record.point), peak_bytes(record), _kilowatt_hours(record)
    memory = "" if peak is None else f" and {mebibytes(peak)} MiB"
    if (total := total_bytes(record)) is not None:
        memory += f" ({mebibytes(total)} MiB in total)"
    mentions, real = mean_sizes(record)
    sizes = f" (on average {real:.1f}, in documents of {mentions:.1f} mentions)" if mentions else ""
    tail, cost = P99.shown(record), cost_per_million(price, record)
    return (
        f"{100 * (record.accuracy or 0):.2f}%, from "
        f"{model_name(run, series)} {one_line(series.backend)} with "
        f"{counted(record.point.candidates, 'candidate')}{sizes}: "
        f"{rounded(1e3 * (SPEED.cost(record) or 0))} ms per document{memory}, or "
        f"{rounded(hours_per_million(record) or 0)} hours"
        f"{f' and {rounded(energy)} kWh' if energy else ''} "
        f"for a million{'' if cost is None else f', at a cost of {rounded(cost)}'}."
        + ("" if tail is None else f" Its 99th percentile is {rounded(tail)} ms.")
    )


def _kilowatt_hours(record: Record) -> float | None:
    joules = total_joules(record).gross_per_doc
    return None if joules is None else joules * MILLION / _JOULES_PER_KWH


def choices_table(
    name: str, task: str, advice: Sequence[Advice], budget: Budget, price: float | None
) -> Table:
    rows = [
        identity(one.setup, record)
        | costs(one.setup, record)
        | account_cells(record, [TOTAL_MEMORY, P99])
        | {
            "Hours per million": number(hours_per_million(record)),
            "kWh per million": number(_kilowatt_hours(record)),
        }
        | account_cells(record, accounts(price)[-1:])
        | real_sizes(record)
        for one in advice
        for record in one.options
    ]
    records = [record for one in advice for record in one.options]
    notes = [
        "Each method's most accurate choice or, without trained weights, its fastest at the most "
        "candidates; and every choice that is more accurate than all faster ones. A million "
        "documents are like those measured and go through one worker, loading apart. "
        '"Candidates" is a limit, and "Real candidates" the mean that a mention had.',
        COST_NOTE,
        *cost_note(price),
        *unmetered_notes(records),
        *energy_note(records),
        *joint_cautions((one.setup for one in advice if one.options), brief=True),
    ]
    return Table.of(name, f"{task}: choices {limits(budget)}", rows, notes)
