"""What figures, tables and the page call a method."""

import re
from collections import Counter
from collections.abc import Iterable

from dcabench.analysis.formatting import SeriesKey, one_line
from dcabench.core.declarations import Claims
from dcabench.core.interfaces import DICTIONARY
from dcabench.core.records import Record


def title(paper: Claims, name: str) -> str:
    """A method as the paper writes it. A way of training it follows in capitals."""
    if name in paper.learners and name not in paper.titles and name.startswith(paper.subject):
        return one_line(paper.title(paper.subject) + name.removeprefix(paper.subject).upper())
    return one_line(paper.title(name))


def system_title(claims: Claims | None, system: str) -> str:
    """The title of a study's system: the paper's, or else its name with capitals."""
    if claims and (system in claims.titles or system in claims.learners):
        return title(claims, system)
    return one_line(system.title() if system.islower() else system)


def series_titles(records: Iterable[Record], claims: Claims | None) -> dict[SeriesKey, str]:
    """Each method's title with its changed settings and detector, and no backend.

    Where that does not tell two models apart, their checkpoints' names do.
    """
    models: dict[tuple[str, str], Record] = {}
    found = set()
    for record in records:
        series = SeriesKey.of(record.point)
        found.add(series)
        if series[:2] not in models or record.status == "ok":  # a failure may hold no settings
            models[series[:2]] = record
    options = {model: _possible_names(record, claims) for model, record in models.items()}
    while True:
        uses = Counter(names[0] for names in options.values())
        clashing = [names for names in options.values() if uses[names[0]] > 1 and names[1:]]
        if not clashing:
            return {series: options[series[:2]][0] for series in found}
        for names in clashing:
            del names[0]


def typed_names(records: Iterable[Record]) -> dict[SeriesKey, str]:
    """Each series as a command spells it: its `title` setting, or else its method and variant."""
    names: dict[SeriesKey, str] = {}
    for record in records:
        series = SeriesKey.of(record.point)
        names[series] = _given_title(record) or names.get(series, series.model)
    return names


def with_backend(name: str, backend: str) -> str:
    """As in "Mine (tuned)" and "Mine (encoder, tuned)"."""
    return one_line(f"{name[:-1]}, {backend})" if name.endswith(")") else f"{name} ({backend})")


def _given_title(record: Record) -> str:
    own = record.traits.title
    given = any(record.settings.get(key) == own for key in record.changed_settings)
    return one_line(own) if given else ""


def _possible_names(record: Record, claims: Claims | None) -> list[str]:
    """A model's names, from the shortest to one that no other model has."""
    method, variant = record.point.method, record.point.variant
    name = record.traits.title or (claims.title(method) if claims else method)
    changes = {key: record.settings.get(key) for key in record.changed_settings}
    if _given_title(record):  # its other settings only say how it runs
        changes = {}
    words = [f"{key}={_value(value)}" for key, value in changes.items()]
    if record.detector not in ("", DICTIONARY):
        words.append(record.detector.rpartition("/")[2])
        variant = variant.removesuffix(f"detector={record.detector}").strip()
    settings = ", ".join(words)
    if record.diagnostic and "oracle" not in settings:
        settings = f"{settings}, oracle".removeprefix(", ")
    if claims and variant in claims.learners:
        labelled = _join(system_title(claims, variant), settings)
    else:
        label = "" if variant == method else variant.removeprefix(f"{method}-")
        labelled = _join(name, ", ".join(filter(None, [label, *words[len(changes) :]])))
    return [_join(name, settings), labelled, SeriesKey.of(record.point).model]


def _value(value: object) -> str:
    """A setting's value, as `--set` takes it."""
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def _join(head: str, detail: str) -> str:
    # A value that is a word says enough without its key.
    detail = re.sub(r"\w+=(?!true|false|none)(?=[a-z])", "", detail)
    return one_line(f"{head} ({detail})" if detail else head)
