"""Which points may share a panel, and how a caption describes them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from dcabench.analysis.energy import on_gpu
from dcabench.analysis.statistics import documents
from dcabench.analysis.wording import counted, one_line
from dcabench.core.records import Record, Run


@dataclass(frozen=True, slots=True, eq=False)
class Setup:
    """The points of one run that differ only in series and size."""

    name: str  # empty when it is the only setup
    description: str
    records: list[Record]

    def title(self, *parts: str) -> str:
        return "\n".join(filter(None, [self.name, ", ".join(filter(None, parts))]))

    def about(self, text: str) -> str:
        return f"{self.name}: {text}" if self.name else text


def find_setups(runs: Sequence[Run]) -> list[Setup]:
    groups: list[tuple[Run, str, list[Record]]] = []
    for run in runs:
        alike: dict[tuple[str, ...], list[Record]] = defaultdict(list)
        for record in run.records:
            p = record.point
            threads = counted(p.threads, "thread")
            alike[p.task, p.workload, p.device, threads, f"batch size {p.batch_size}"].append(
                record
            )
        for key, records in alike.items():
            telling = [word for i, word in enumerate(key) if any(k[i] != word for k in alike)]
            name = ", ".join([run.name, *telling] if len(runs) > 1 else telling)
            groups.append((run, one_line(name), records))
    # The number tells apart runs whose folders have the same name.
    return [
        Setup(f"({number}) {name}" if len(groups) > 1 else "", _describe(run, records), records)
        for number, (run, name, records) in enumerate(groups, start=1)
    ]


def _describe(run: Run, records: Sequence[Record]) -> str:
    point, machine = records[0].point, run.manifest.machine
    hardware = machine.cpu
    if on_gpu(records[0]):
        hardware = f"{machine.gpu or 'GPU'} ({point.device}) with {hardware}"
    data = [f"{point.workload} ({point.task}, {run.manifest.split})"]
    if counts := sorted({documents(record) for record in records} - {0}):
        span = f"{counts[0]} to " if len(counts) > 1 else ""
        data.append(span + counted(counts[-1], "document"))
    computer = one_line(f"{hardware}, {counted(point.threads, 'thread')}.")
    workload = one_line(f"Workload: {', '.join(data)}, batch size {point.batch_size}.")
    return f"{computer}\n{workload}"
