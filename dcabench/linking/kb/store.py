"""The entities on disk: `entities.jsonl`, and a folder of mapped arrays that index it.

Ids are found by their sorted hashes. Redirects and titles have a second such table, whose hashes
ignore letter case, and whose hits are compared with the strings.
"""

from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import msgspec
import numpy as np
from numpy.typing import NDArray

from dcabench.linking.data.formats.entity_ids import uri_id, wikipedia_id
from dcabench.linking.data.names import canonical
from dcabench.linking.data.text import TYPES, UNTYPED, Entity
from dcabench.linking.features.entities import Entities, Names
from dcabench.linking.features.mapped import (
    Strings,
    StringWriter,
    hashed,
    map_array,
    map_lists,
    save_arrays,
)
from dcabench.linking.features.ragged import Floats, Ids, Offsets, Ragged

LAYOUT = 2  # of the index, names included; raise it when the same entities are stored differently


@dataclass(frozen=True, slots=True)
class StoreFiles:
    lines: Path  # an entity a line, in the order of their rows
    index: Path


class _Line(msgspec.Struct, omit_defaults=True, gc=False):
    """An entity as the `jsonl` format writes it."""

    id: str
    title: str
    type: str = UNTYPED
    popularity: float | None = None
    aliases: tuple[str, ...] | dict[str, float] = ()
    description: str = ""
    links: tuple[str, ...] = ()
    neighbours: tuple[str, ...] | None = None
    redirects: tuple[str, ...] = ()


_DECODER = msgspec.json.Decoder(_Line)


def _encoded(entity: Entity) -> bytes:
    counts = entity.alias_counts
    line = _Line(
        entity.id,
        entity.title,
        entity.type,
        entity.popularity,
        dict(zip(entity.aliases, counts, strict=True)) if counts else entity.aliases,
        entity.description,
        entity.links,
        entity.neighbours,
        entity.redirects,
    )
    return msgspec.json.encode(line) + b"\n"


def _decoded(text: str) -> Entity:
    line = _DECODER.decode(text)
    return Entity(
        line.id,
        line.title,
        line.description,
        tuple(line.aliases),
        line.links,
        line.type,
        line.popularity,
        tuple(line.aliases.values()) if isinstance(line.aliases, dict) else (),
        line.redirects,
        line.neighbours,
    )


def loose_key(name: str) -> str:
    return name.casefold().replace("_", " ")


def loose_keys(entity: Entity) -> Iterable[str]:
    """Keys that a name's `loose_key` is among, if `EntityStore.named` finds this entity for it."""
    return map(loose_key, (entity.id, entity.title, *_other_ids(entity)))


def write_store(files: StoreFiles, entities: Iterable[Entity]) -> None:
    """Write entities, whose ids are distinct. Only a few numbers for each stay in memory."""
    hashes, types, popularity = array("q"), array("B", [TYPES.index(UNTYPED)]), array("f", [0])
    link_counts, link_hashes = array("i"), array("q")
    # A key is a row, for its id and title, or the complement of a place among the other ids.
    key_hashes, keys, other_rows = array("q"), array("i"), array("i")
    with ExitStack() as stack:
        lines = stack.enter_context(StringWriter(files.index, "lines", files.lines))
        ids, titles, others = (
            stack.enter_context(StringWriter(files.index, name))
            for name in ("ids", "titles", "others")
        )
        for writer in (lines, ids, titles):
            writer.add(b"")
        for row, entity in enumerate(entities, 1):
            lines.add(_encoded(entity))
            ids.add(entity.id.encode())
            titles.add(entity.title.encode())
            hashes.append(hashed(entity.id))
            types.append(TYPES.index(entity.type))
            popularity.append(entity.popularity or 0)
            link_counts.append(len(entity.links))
            link_hashes.extend(map(hashed, entity.links))
            for name in dict.fromkeys((loose_key(entity.id), loose_key(entity.title))):
                key_hashes.append(hashed(name))
                keys.append(row)
            for other in _other_ids(entity):
                key_hashes.append(hashed(loose_key(other)))
                keys.append(~len(other_rows))
                other_rows.append(row)
                others.add(other.encode())
    order = np.argsort(key_hashes, kind="stable")
    save_arrays(files.index, key_hashes=np.take(key_hashes, order), keys=np.take(keys, order))
    del key_hashes, keys
    order = np.argsort(hashes)
    by_hash, rows = np.take(hashes, order), (order + 1).astype(np.int32)
    sources = np.arange(1, len(types), dtype=np.int32).repeat(link_counts)
    targets = _find(by_hash, rows, np.asarray(link_hashes))
    del link_hashes
    save_arrays(
        files.index,
        hashes=by_hash,
        rows=rows,
        types=types,
        popularity=popularity,
        other_rows=other_rows,
        graph=_graph(sources, targets, np.asarray(popularity)),
    )


def _other_ids(entity: Entity) -> tuple[str, ...]:
    """Its redirects, and its address as corpus readers spell one."""
    if ("/" in entity.id or "%" in entity.id) and (uri := unquote(uri_id(entity.id))) != entity.id:
        return (*entity.redirects, uri)
    return entity.redirects


def _find(hashes: Offsets, rows: Ids, wanted: Offsets) -> Ids:
    if not len(hashes):
        return np.zeros(len(wanted), np.int32)
    places = hashes.searchsorted(wanted)
    found: Ids = rows.take(places, mode="clip") * (hashes.take(places, mode="clip") == wanted)
    return found


def _graph(sources: Ids, targets: Ids, popularity: Floats) -> Ragged:
    """Each row's links in both directions, once each, by falling popularity and then by row."""
    by_rank = np.argsort(-popularity, kind="stable").astype(np.int32)
    ranks = np.empty_like(by_rank)
    ranks[by_rank] = np.arange(len(ranks))
    real = (targets > 0) & (sources != targets)
    sources, targets = sources[real], targets[real]
    pairs = np.concatenate([sources, targets], dtype=np.int64)
    pairs <<= 32
    pairs |= np.concatenate([ranks[targets], ranks[sources]])
    pairs.sort()
    pairs = pairs[np.concatenate([[True], pairs[1:] != pairs[:-1]])[: len(pairs)]]
    offsets = pairs.searchsorted(np.arange(len(ranks) + 1, dtype=np.int64) << 32)
    return Ragged(offsets, by_rank[pairs.astype(np.int32)])  # the cast keeps the low half


class EntityStore(Entities):
    """Entities that are read one at a time. Each file is mapped when it is first needed."""

    def __init__(
        self,
        files: StoreFiles,
        open_names: Callable[["EntityStore"], Names] | None = None,
        unlisted: Iterable[str] = (),
    ) -> None:
        """`unlisted` are the ids of candidates that the files lack. They have row 0."""
        self.files, self._open_names = files, open_names
        self._unlisted = dict.fromkeys(unlisted)
        self._arrays: dict[str, NDArray[Any]] = {}

    def array(self, name: str) -> NDArray[Any]:
        if name not in self._arrays:
            self._arrays[name] = map_array(self.files.index, name)
        return self._arrays[name]

    @cached_property
    def names(self) -> Names:
        assert self._open_names is not None, "opened without a name index"
        return self._open_names(self)

    @property
    def types(self) -> NDArray[np.uint8]:
        return self.array("types")

    @cached_property
    def graph(self) -> Ragged:
        return map_lists(self.files.index, "graph")

    @cached_property
    def _lines(self) -> Strings:
        return Strings(self.files.lines, self.array("lines.offsets"))

    @cached_property
    def _ids(self) -> Strings:
        return Strings.open(self.files.index, "ids")

    @cached_property
    def _titles(self) -> Strings:
        return Strings.open(self.files.index, "titles")

    @cached_property
    def _others(self) -> Strings:
        return Strings.open(self.files.index, "others")

    def check(self) -> None:
        """Open every file, so that a missing or truncated one is named."""
        _ = self._lines, self._ids, self._titles, self._others, self.graph
        for name in ("hashes", "rows", "types", "popularity", "key_hashes", "keys", "other_rows"):
            self.array(name)

    def rows(self, ids: Sequence[str]) -> Ids:
        wanted = np.fromiter(map(hashed, ids), np.int64, len(ids))
        return _find(self.array("hashes"), self.array("rows"), wanted)

    def row(self, id_: str) -> int:
        hashes, wanted = self.array("hashes"), hashed(id_)
        place = hashes.searchsorted(wanted)
        found = place < len(hashes) and hashes[place] == wanted
        return int(self.array("rows")[place]) if found else 0

    def ids(self, rows: Ids) -> list[str]:
        return self._ids.take(rows)

    def titles(self, rows: Ids) -> list[str]:
        return self._titles.take(rows)

    def at(self, row: int) -> Entity:
        return _decoded(self._lines[row])

    def release(self) -> None:
        """Give back the memory of the entities that were read."""
        self._lines.release()

    def in_order(self) -> Iterator[Entity]:
        """Stream the entities of rows 1, 2, and so on."""
        return map(_decoded, islice(self._lines, 1, None))

    def named(self, name: str, *, loosely: bool = False) -> list[str]:
        """The ids of the entities that have this id, or else this redirect, or else this title.

        `loosely` also tries Wikipedia's spelling of a title, and then ids in another letter case.
        """
        if name in self:
            return [name]
        hashes, wanted = self.array("key_hashes"), hashed(loose_key(name))
        keys = self.array("keys")[
            hashes.searchsorted(wanted) : hashes.searchsorted(wanted, "right")
        ]
        rows, places = keys[keys > 0], ~keys[keys < 0]
        ids, owners = self.ids(rows), self.ids(self.array("other_rows")[places])
        titles = list(zip(self.titles(rows), ids, strict=True))
        others = list(zip(self._others.take(places), owners, strict=True))

        def tiers() -> Iterator[list[str]]:
            yield [id_ for other, id_ in others if other == name][:1]
            yield [
                id_
                for title, id_ in titles
                if title == name or (loosely and wikipedia_id(title) == name)
            ]
            for pairs in (zip(ids, ids, strict=True), others) if loosely else ():
                fitting = {id_ for other, id_ in pairs if other.casefold() == name.casefold()}
                if fitting:
                    yield list(fitting) if len(fitting) == 1 else []
                    return

        return next(filter(None, tiers()), [])

    def resolve(self, name: str) -> str | None:
        found = self.named(name, loosely=True) or self.named(canonical(name), loosely=True)
        return found[0] if len(found) == 1 else None

    def __getitem__(self, id_: str) -> Entity:
        if isinstance(id_, str) and (row := self.row(id_)):
            return self.at(row)
        if id_ in self._unlisted:
            return Entity(id_, id_)
        raise KeyError(id_)

    def __contains__(self, id_: object) -> bool:
        return isinstance(id_, str) and (self.row(id_) > 0 or id_ in self._unlisted)

    def __iter__(self) -> Iterator[str]:
        yield from islice(self._ids, 1, None)
        yield from self._unlisted

    def __len__(self) -> int:
        return len(self.types) - 1 + len(self._unlisted)
