"""The engineer's question: what to run under a budget, and what a million documents cost."""

from collections.abc import Sequence

from dcabench.analysis.energy import energy_notes
from dcabench.analysis.findings.frontier import Advice, Budget
from dcabench.analysis.formatting import (
    counted,
    distinct,
    mebibytes,
    one_line,
    rounded,
)
from dcabench.analysis.metrics import (
    COST,
    ENERGY,
    MILLION,
    P99,
    PEAK,
    TIME,
    TOTAL_MEMORY,
    counters,
    hours_per_million,
    price_notes,
)
from dcabench.analysis.page.measurements import (
    COST_NOTE,
    costs,
    identity,
    mean_sizes,
    metric_cells,
    real_sizes,
)
from dcabench.analysis.setups import Setup, joint_cautions, unmetered_notes, unranked_notes
from dcabench.analysis.tables import Table, number
from dcabench.core.records import Record

_JOULES_PER_KWH = 3.6e6
_LIMITED = {TIME: " per document", TOTAL_MEMORY: " in total", P99: " at the 99th percentile"}


def limits(budget: Budget) -> str:
    parts = [
        f"{limit * metric.unit.scale:g} {metric.unit.symbol}{_LIMITED.get(metric, '')}"
        for metric, limit in budget.items()
    ]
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
    for setup in dict.fromkeys(one.setup for one in advice):
        if unknown := [record for one in advice if one.setup is setup for record in one.unknown]:
            names = distinct(map(setup.series, unknown))
            text = f"Left out where a cost that has a budget was not measured: {names}."
            found.append(setup.about(" ".join([text, *unmetered_notes(unknown, setup.series)])))
        own = [one for one in advice if one.setup is setup and one.scored]
        scored = {setup.model(record) for record in setup.records if record.accuracy is not None}
        if own and (rest := [n for n in map(setup.model, setup.ranked) if n not in scored]):
            found.append(
                setup.about(f"Without an accuracy, and so not compared: {distinct(rest)}.")
            )
        found += map(setup.about, unranked_notes(setup.records, setup.series))
    return found


def _answer(advice: Advice, budget: Budget) -> str:
    length = "" if advice.mentions is None else f"At {counted(advice.mentions, 'mention')}: "
    if (best := advice.best) is None:
        which = "choice with an accuracy" if advice.options else "choice"
        opening = "It is not known whether any" if advice.unknown else "No measured"
        return advice.setup.about(f"{length}{opening} {which} is {limits(budget)}.")
    metric, setup = one_line(advice.setup.labels.accuracy), advice.setup
    text = f"{length}The best {metric} {limits(budget)} is {_describe(setup, best)}"
    if advice.thrifty:
        text += (
            f" The fastest that is not clearly less accurate is {_describe(setup, advice.thrifty)}"
        )
    return advice.setup.about(text)


def _describe(setup: Setup, record: Record) -> str:
    peak, energy = PEAK.value(record), _kilowatt_hours(record)
    memory = "" if peak is None else f" and {mebibytes(peak)} MiB"
    if (total := TOTAL_MEMORY.value(record)) is not None:
        memory += f" ({mebibytes(total)} MiB in total)"
    mentions, real = mean_sizes(record)
    sizes = f" (on average {real:.1f}, in documents of {mentions:.1f} mentions)" if mentions else ""
    tail, cost = P99.value(record), COST.value(record)
    return (
        f"{100 * (record.accuracy or 0):.2f}%, from "
        f"{setup.series(record)} with "
        f"{counted(record.point.candidates, 'candidate')}{sizes}: "
        f"{TIME.text(TIME.value(record))} ms per document{memory}, or "
        f"{rounded(hours_per_million(record) or 0)} hours"
        f"{f' and {rounded(energy)} kWh' if energy else ''} "
        f"for a million{'' if cost is None else f', at a cost of {rounded(cost)}'}."
        + ("" if tail is None else f" Its 99th percentile is {P99.text(tail)} ms.")
    )


def _kilowatt_hours(record: Record) -> float | None:
    joules = ENERGY.value(record)
    return None if joules is None else joules * MILLION / _JOULES_PER_KWH


def choices_table(name: str, task: str, advice: Sequence[Advice], budget: Budget) -> Table:
    records = [record for one in advice for record in one.options]
    rows = [
        identity(one.setup, record)
        | costs(one.setup, record)
        | metric_cells(record, [TOTAL_MEMORY, P99])
        | {
            "Hours per million": number(hours_per_million(record)),
            "kWh per million": number(_kilowatt_hours(record)),
        }
        | metric_cells(record, [*counters(records), COST])
        | real_sizes(record)
        for one in advice
        for record in one.options
    ]
    notes = [
        "Each method's most accurate choice or, without trained weights, its fastest at the most "
        "candidates; and every choice that is more accurate than all faster or cheaper ones. A "
        "million documents are like those measured and go through one worker, loading apart. "
        '"Candidates" is a limit, and "Real candidates" the mean that a mention had.',
        COST_NOTE,
        *price_notes(records),
        *dict.fromkeys(n for one in advice for n in unmetered_notes(one.options, one.setup.series)),
        *energy_notes(records),
        *joint_cautions((one.setup for one in advice if one.options), brief=True),
    ]
    return Table.of(name, f"{task}: choices {limits(budget)}", rows, notes)
