"""`--kb csv`: a table of entities, one a row, streamed."""

import re
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dcabench.core.errors import InputError
from dcabench.linking.data.annotations import Irregularities, KnowledgeFile
from dcabench.linking.data.formats.files import BadLineError
from dcabench.linking.data.text import Entity
from dcabench.linking.kb.tables import Table, items

MAX_POPULARITY = 1e30
COLUMNS = ("title", "id", "aliases", "redirects", "links", "popularity", "description")
IGNORED = f"columns were ignored, since only {', '.join(COLUMNS)} are read"

_KEYS = {name: name for name in COLUMNS} | {
    "alias": "aliases",
    "redirect": "redirects",
    "link": "links",
}
_NULL = frozenset({"", "NULL", "\\N", "#N/A", "[]"})
_MISSING = _NULL | {"NA", "N/A", "n/a", "NaN", "nan", "null", "None", "-"}  # but these are aliases
_PRINTED_LIST = re.compile(r"""\[(['"]).*['"]\]""")
_WHOLE_FLOAT = re.compile(r"\d+\.0")
# By decimal mark. The other mark, a space or an apostrophe may group the digits.
_NUMBERS = {
    mark: re.compile(
        rf"\+?(?=[{mark}]?\d)(?:\d*+|[1-9]\d{{0,2}}"
        rf"(?:[{other} '\u2019]\d{{2,3}})*[{other} '\u2019]\d{{3}})"
        rf"(?:[{mark}]\d*+)?(?:[eE][-+]?\d++)?",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}


class _Survey(NamedTuple):
    """What only the whole table shows."""

    repeated: set[int]  # the hashes of the ids that occur twice
    decimal_mark: str | None
    float_ids: set[str]  # the columns in which a data frame has written every id like `7.0`


def read_kb(path: Path, irregularities: Irregularities) -> KnowledgeFile:
    table = Table(path, _KEYS.get, ["title"], "a column named title")
    for name in table.ignored:
        irregularities.add(IGNORED, f"{path}:{table.header_line}: {name[:80]!r}")
    return KnowledgeFile(entities=_entities(table))


def _entities(table: Table) -> Iterator[Entity]:
    survey = _survey(table)
    first: dict[str, tuple[int, int]] = {}  # for a repeated id, its line and its entity's hash
    for number, row in table.rows():
        for key in survey.float_ids:
            row[key] = row[key].removesuffix(".0")
        try:
            entity = _entity(row, survey.decimal_mark)
        except BadLineError as error:
            raise InputError(table.path, str(error), number) from None
        if _id_hash(row) in survey.repeated:
            line, content = first.setdefault(entity.id, (number, hash(entity)))
            if content != hash(entity):
                problem = (
                    f"{entity.id[:80]!r} is listed twice, and differently, first on line {line}"
                )
                advice = "" if row.get("id") else "; entities with one title each need an id"
                raise InputError(table.path, problem + advice, number)
            if line != number:
                continue
        yield entity


def _survey(table: Table) -> _Survey:
    hashes, marks = array("q"), set[str]()
    float_ids = table.keys & {"id", "links", "redirects"}
    for _, row in table.rows():
        hashes.append(_id_hash(row))
        for key in tuple(float_ids):
            if row[key] not in _MISSING and not _WHOLE_FLOAT.fullmatch(row[key]):
                float_ids.remove(key)
        if not (number := row.get("popularity", "")).isdigit():
            readings = _readings(number)
            marks.update(readings if len(readings) == 1 else ())
    if not hashes:
        raise InputError(table.path, "holds no entities")
    ordered = np.frombuffer(hashes, np.int64)
    ordered.sort()
    if not marks and table.separator == ",":
        marks = {"."}
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    return _Survey(set(repeated.tolist()), marks.pop() if len(marks) == 1 else None, float_ids)


def _id_hash(row: dict[str, str]) -> int:
    return hash(_id(row).removesuffix(".0"))


def _id(row: dict[str, str]) -> str:
    return row["title"] if row.get("id", "") in _NULL else row["id"]


def _entity(row: dict[str, str], decimal_mark: str | None) -> Entity:
    if not row["title"]:
        raise BadLineError("an entity needs a title")
    cells = {
        key: cell
        for key, cell in row.items()
        if cell not in (_NULL if key == "aliases" else _MISSING)
    }
    return Entity(
        id=_id(row),
        title=row["title"],
        description=cells.get("description", ""),
        aliases=_list(cells.get("aliases", "")),
        links=_list(cells.get("links", "")),
        redirects=_list(cells.get("redirects", "")),
        popularity=_popularity(cells["popularity"], decimal_mark)
        if "popularity" in cells
        else None,
    )


def _list(cell: str) -> tuple[str, ...]:
    if "|" not in cell and _PRINTED_LIST.fullmatch(cell):
        raise BadLineError(f"{cell[:60]!r} is a printed list; join its items with |")
    return items(cell)


def _popularity(cell: str, decimal_mark: str | None) -> float:
    readings = {".": float(cell)} if cell.isdecimal() else _readings(cell)
    values = {readings[decimal_mark]} if decimal_mark in readings else set(readings.values())
    if len(values) > 1:
        problem = f"the popularity {cell!r} may be {min(values):g} or {max(values):g}"
        raise BadLineError(f"{problem}; save the numbers without thousands separators")
    if not values or max(values) > MAX_POPULARITY:
        raise BadLineError(
            f"the popularity {cell[:60]!r} is no number from 0 to {MAX_POPULARITY:g}"
        )
    return values.pop()


def _readings(number: str) -> dict[str, float]:
    """A number's value, by each decimal mark with which it is well formed."""
    return {
        mark: float(re.sub(rf"[^\d{mark}eE+-]", "", number).replace(mark, "."))
        for mark, pattern in _NUMBERS.items()
        if pattern.fullmatch(number)
    }
