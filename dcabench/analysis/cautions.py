"""What a reader must know wherever an accuracy is shown."""

from collections.abc import Iterable

from dcabench.core.records import DIAGNOSTIC, Record

NOT_COMPARABLE = (
    "Accuracy on AIDA through PPRforNED ranks these methods against each other. "
    "It is not comparable with the paper's."
)
_BY_WORKLOAD = {
    "aida": [
        NOT_COMPARABLE,
        "Its files list the gold candidate first; dcabench lets that order reach no model.",
        "Gold was evidently added to candidate lists that lacked it, so their recall is 100%.",
        "The entity vectors come from a link graph that includes the test documents' links, "
        "though none of their labels.",
    ],
    "synthetic": [
        "Accuracy on synthetic documents says nothing about real text. In linking their gold is "
        "always a candidate, so fewer candidates make an easier task, not a better choice."
    ],
}


def workload_cautions(workload: str) -> list[str]:
    """The first is the conclusion, and the others are its reasons."""
    return _BY_WORKLOAD.get(workload, [])


def accuracy_cautions(records: Iterable[Record], *, brief: bool = False) -> list[str]:
    found: list[str] = []
    for record in records:
        if record.accuracy is not None:
            found += workload_cautions(record.point.workload)[: 1 if brief else None]
            found += [DIAGNOSTIC] * record.diagnostic
    return list(dict.fromkeys(found))
