"""Merges the entities of several sources, and follows their redirects, in bounded memory.

Sources are written to scratch files, DuckDB joins and sorts those on disk, and the parts of one
entity then arrive together.
"""

import errno
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import duckdb
import msgspec
from msgspec.structs import replace

from dcabench.core.errors import UsageError
from dcabench.linking.data.text import UNTYPED, Entity

_MEMORY_LIMIT = "512MB"
_MOST_PART_BYTES = 8 << 20  # of an entity's links, or of the rest; DuckDB reads twice that
_ROWS_AT_ONCE = 4096
_DOUBLINGS = 5  # a chain of up to 32 redirects is followed

# `place` numbers the parts in the order of their sources. A part is `claimed` if it has a
# description or a popularity, and `fixed` if it must keep its row.
_TABLES = {
    "parts": "place BIGINT, source INTEGER, id VARCHAR, claimed BOOLEAN, fixed BOOLEAN, "
    "entity VARCHAR",
    "links": "place BIGINT, id VARCHAR, targets VARCHAR[]",
    "redirects": "place BIGINT, source INTEGER, id VARCHAR, target VARCHAR",
}
_FIRST_MOVES = """
    CREATE TABLE moves AS
    SELECT id, arg_min(target, place) AS target FROM redirects
    ANTI JOIN (SELECT DISTINCT id, source, fixed FROM parts WHERE claimed OR fixed) AS kept
        ON kept.id = redirects.id AND (kept.fixed OR kept.source <> redirects.source)
    WHERE id <> target GROUP BY id"""
_CHAINED = "SELECT count(*) FROM moves WHERE target IN (SELECT id FROM moves)"
_DOUBLE = """
    UPDATE moves SET target = onward.target FROM moves AS onward WHERE moves.target = onward.id"""
_DROP_CYCLES = "DELETE FROM moves WHERE target IN (SELECT id FROM moves)"
_SORTED = """
    WITH single AS (
        SELECT place, id, unnest(targets) AS target, generate_subscripts(targets, 1) AS step
        FROM links
    ), items AS (
        SELECT id, 0 AS kind, place, 0 AS step, entity AS value FROM parts
        UNION ALL
        SELECT single.id, 1, place, step, coalesce(moves.target, single.target)
        FROM single LEFT JOIN moves ON moves.id = single.target
        UNION ALL
        SELECT target, 2, 0, 0, id FROM moves
    ), moved AS (
        SELECT coalesce(moves.target, items.id) AS id, moves.id IS NOT NULL AS is_moved,
            kind, place, step, value
        FROM items LEFT JOIN moves ON moves.id = items.id
    )
    SELECT moved.id, kind, value
    FROM moved LEFT JOIN (SELECT id, place FROM parts WHERE fixed) AS old ON old.id = moved.id
    ORDER BY old.place NULLS LAST, moved.id, kind, is_moved, moved.place, step,
        CASE kind WHEN 2 THEN value END"""
_PART, _LINK, _REDIRECT = range(3)


class Merger:
    """Takes sources one by one, and gives their entities sorted by id.

    A file's own order of entities may follow its labels, as PPRforNED's does.
    """

    def __init__(self, scratch: Path) -> None:
        self._scratch, self._sources, self._parts = scratch, 0, 0
        for name in _TABLES:
            (scratch / f"{name}.jsonl").touch()

    def add(self, entities: Iterable[Entity], *, fixed: bool = False) -> int:
        """Add a source, and count its entities. `fixed` ones come first, and keep their order."""
        encode, source, first = msgspec.json.Encoder().encode, self._sources, self._parts
        self._sources += 1
        with (
            (self._scratch / "parts.jsonl").open("ab") as parts,
            (self._scratch / "links.jsonl").open("ab") as links,
            (self._scratch / "redirects.jsonl").open("ab") as redirects,
        ):
            for place, entity in enumerate(entities, first):
                id_, self._parts = entity.id, place + 1
                if entity.links:
                    row = {"place": place, "id": id_, "targets": entity.links}
                    links.write(_within_limit(encode(row), id_))
                    entity = replace(entity, links=())
                for other in entity.redirects:
                    row = {"place": place, "source": source, "id": other, "target": id_}
                    redirects.write(encode(row))
                part = _within_limit(encode(entity), id_)
                claimed = bool(entity.description or entity.popularity)
                row = {"place": place, "source": source, "id": id_, "claimed": claimed}
                parts.write(encode(row | {"fixed": fixed, "entity": part.decode()}))
        return self._parts - first

    def merged(self) -> Iterator[Entity]:
        with self._database() as database:
            database.execute(_FIRST_MOVES)
            for _ in range(_DOUBLINGS):
                if database.execute(_CHAINED).fetchall() == [(0,)]:
                    break
                database.execute(_DOUBLE)
            database.execute(_DROP_CYCLES)
            database.execute(_SORTED)
            rows = (
                row for some in iter(lambda: database.fetchmany(_ROWS_AT_ONCE), []) for row in some
            )
            for id_, items in groupby(rows, itemgetter(0)):
                yield _joined(id_, items)

    @contextmanager
    def _database(self) -> Iterator[duckdb.DuckDBPyConnection]:
        settings: dict[str, Any] = {
            "memory_limit": _MEMORY_LIMIT,
            "threads": 1,
            "temp_directory": str(self._scratch / "spilled"),
            "autoinstall_known_extensions": False,  # which would use the network
        }
        try:
            with duckdb.connect(config=settings) as database:
                database.execute("SET enable_progress_bar = false")
                for name, columns in _TABLES.items():
                    types = dict(column.split() for column in columns.split(", "))
                    path = _as_pattern(self._scratch / f"{name}.jsonl")
                    table = database.read_json(path, columns=types, format="unstructured")
                    table.create_view(name)
                yield database
        except duckdb.Error as error:
            for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                if os.strerror(code) in str(error) or "max_temp_directory_size" in str(error):
                    raise OSError(code, os.strerror(code)) from None
            raise


def _within_limit(content: bytes, id_: str) -> bytes:
    if len(content) > _MOST_PART_BYTES:
        limit = f"the limit of {_MOST_PART_BYTES >> 20} MiB"
        raise UsageError(f"entity {id_[:80]!r} is larger than {limit}")
    return content


def _as_pattern(path: Path) -> str:
    """DuckDB takes every file name for a glob."""
    return "".join(f"[{char}]" if char in "*?[" else char for char in str(path.resolve()))


_DECODER = msgspec.json.Decoder(Entity)


def _joined(id_: str, items: Iterator[Sequence[Any]]) -> Entity:
    """Join one entity's items. Counts add up, and later parts fill in what the first lacks."""
    entity = _DECODER.decode(next(items)[2])
    rest = next(items, None)
    if rest is None and not entity.redirects and len(entity.aliases) < 2:
        return entity
    aliases: dict[str, float] = {}
    claimed_ids, links, redirects = dict[str, None](), dict[str, None](), list[str]()

    def add_names(part: Entity) -> None:
        counts = part.alias_counts or (0,) * len(part.aliases)
        for name, count in zip(part.aliases, counts, strict=True):
            aliases[name] = aliases.get(name, 0) + count
        claimed_ids.update(dict.fromkeys(part.redirects))

    add_names(entity)
    while rest is not None:
        _, kind, value = rest
        if kind == _LINK:
            links[value] = None
        elif kind == _REDIRECT:
            redirects.append(value)
        else:
            add_names(part := _DECODER.decode(value))
            if part.id != id_ and part.title != part.id.replace("_", " "):
                aliases.setdefault(part.title, 0)
            entity = _filled(entity, part)
        rest = next(items, None)
    for name in sorted(claimed_ids.keys() - {id_, *redirects}):  # not followed, but still names
        aliases.setdefault(name.replace("_", " "), 0)
    return replace(
        entity,
        aliases=tuple(aliases),
        alias_counts=tuple(aliases.values()) if any(aliases.values()) else (),
        links=tuple(links),
        redirects=tuple(redirects),
    )


def _filled(first: Entity, later: Entity) -> Entity:
    popularity = later.popularity
    if first.popularity is not None:
        popularity = first.popularity + (popularity or 0)
    return replace(
        first,
        description=first.description or later.description,
        type=later.type if first.type == UNTYPED else first.type,
        popularity=popularity,
        neighbours=later.neighbours if first.neighbours is None else first.neighbours,
    )
