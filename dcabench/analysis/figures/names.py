"""Short names for series and trained systems, as a paper would write them."""

import re
from collections import Counter
from collections.abc import Iterable

from dcabench.analysis.claims.verdicts import title
from dcabench.analysis.formatting import SeriesKey, given_title, one_line
from dcabench.core.declarations import Claims
from dcabench.core.records import Record

_LONGEST = 34  # letters


def system_title(claims: Claims | None, system: str) -> str:
    """A study's system. One that the paper gives no title gets capitals."""
    if claims and (system in claims.titles or system in claims.learners):
        return title(claims, system)
    return one_line(system.title() if system.islower() else system)


def short_names(records: Iterable[Record], claims: Claims | None) -> dict[SeriesKey, str]:
    """Each method's title with its changed settings, and no backend.

    Where that does not tell two models apart, their checkpoints' names do.
    """
    models: dict[tuple[str, str], Record] = {}
    found = set()
    for record in records:
        series = SeriesKey.of(record.point)
        found.add(series)
        if series[:2] not in models or record.status == "ok":  # a failure may hold no settings
            models[series[:2]] = record
    options = {model: _options(record, claims) for model, record in models.items()}
    while True:
        uses = Counter(names[0] for names in options.values())
        clashing = [names for names in options.values() if uses[names[0]] > 1 and names[1:]]
        if not clashing:
            return {series: options[series[:2]][0] for series in found}
        for names in clashing:
            del names[0]


def _options(record: Record, claims: Claims | None) -> list[str]:
    """From the plainest name to one that no other model has."""
    method, variant = record.point.method, record.point.variant
    name = record.traits.title or (claims.title(method) if claims else method)
    changes = {key: record.settings.get(key) for key in record.changed_settings}
    if given_title(record):  # its other settings only say how it runs
        changes = {}
    settings = ", ".join(f"{key}={_value(value)}" for key, value in changes.items())
    if record.diagnostic and "oracle" not in settings:
        settings = f"{settings}, oracle".removeprefix(", ")
    if claims and variant in claims.learners:
        labelled = _join(system_title(claims, variant), settings)
    else:
        labelled = _join(name, "" if variant == method else variant.removeprefix(f"{method}-"))
    return [_join(name, settings), labelled, SeriesKey.of(record.point).model]


def _value(value: object) -> str:
    """As `--set` takes it."""
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def _join(head: str, detail: str) -> str:
    # A value that is a word says enough without its key.
    detail = re.sub(r"\w+=(?!true|false|none)(?=[a-z])", "", detail)
    name = one_line(f"{head} ({detail})" if detail else head)
    if len(name) > _LONGEST:
        return f"{name[: _LONGEST // 2 - 1]}…{name[-_LONGEST // 2 :]}"
    return name
