"""Entity vectors, made in advance: the title's, and the mean of the linked entities' titles'."""

import hashlib
import io
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from tqdm import tqdm

from dcabench.core.files import write_atomically
from dcabench.core.interfaces import TUNED, Runtime
from dcabench.linking.data.text import TYPES, Entity
from dcabench.linking.features.ragged import Floats, Ragged
from dcabench.linking.nn.encoder.head import unit
from dcabench.linking.nn.encoder.pretrained import Pretrained
from dcabench.linking.nn.encoder.tokenizer import Tokenizer
from dcabench.linking.nn.encoder.transformer import Passage, Variant, open_transformer

_TITLE_TOKENS = 32
_CHUNK = 512  # titles, on average


class EntityTable(NamedTuple):
    rows: dict[str, int]  # by id; row 0, all zeros, is for any other
    vectors: Floats  # [entities + 1, 2 h + types]

    @classmethod
    def load(
        cls, pretrained: Pretrained, entities: Mapping[str, Entity], runtime: Runtime
    ) -> "EntityTable":
        digest = hashlib.sha256()
        for one in entities.values():
            digest.update(msgspec.msgpack.encode((one.id, one.title, one.links, one.type)))
        rows = {id_: row for row, id_ in enumerate(entities, 1)}
        file = pretrained.cache / "entities" / f"{digest.hexdigest()[:32]}.npy"
        return cls(rows, cached_array(file, partial(_vectors, pretrained, entities, rows, runtime)))


def cached_array(file: Path, make: Callable[[], Floats]) -> Floats:
    array: Floats
    try:
        array = np.load(file)
    except (FileNotFoundError, EOFError, ValueError):  # absent, or cut short
        array, content = make(), io.BytesIO()
        np.save(content, array)
        write_atomically(file, content.getvalue())
    return array


def digest_of(value: object) -> str:
    return hashlib.sha256(msgspec.msgpack.encode(value)).hexdigest()[:32]


def _vectors(
    pretrained: Pretrained, entities: Mapping[str, Entity], rows: dict[str, int], runtime: Runtime
) -> Floats:
    from scipy import sparse

    listed = list(entities.values())
    known = title_vectors(pretrained, [one.title for one in listed], runtime)
    nothing = np.zeros(pretrained.shape.width, np.float32)
    titles = unit(np.array([nothing, *(known[one.title] for one in listed)]))  # [e, h]
    links = Ragged.from_lists([[], *([rows[k] for k in one.links if k in rows] for one in listed)])
    ones = np.ones(len(links.ids), np.float32)
    graph = sparse.csr_array((ones, links.ids, links.offsets), shape=(len(titles),) * 2)
    graph = graph.maximum(graph.T).maximum(sparse.eye_array(len(titles), dtype=np.float32))
    damping = graph.sum(axis=1)[:, None] ** -0.5  # a hub says little about those that link to it
    types = np.zeros((len(titles), len(TYPES)), np.float32)
    types[range(1, len(titles)), [TYPES.index(one.type) for one in listed]] = 1
    return np.hstack([titles, unit(graph @ (damping * titles)), types], dtype=np.float32)


def title_vectors(
    pretrained: Pretrained, titles: Sequence[str], runtime: Runtime
) -> dict[str, Floats]:
    """Encode each title as its mean output, in float32 so that one cache serves every backend."""
    backend = Runtime(backend=TUNED, device=runtime.device, threads=runtime.threads)
    transformer = cache(partial(open_transformer, Variant(pretrained), backend))
    tokenizer = Tokenizer(pretrained)
    most = min(_TITLE_TOKENS, pretrained.shape.longest - tokenizer.specials(1))

    def encode(chunk: list[str]) -> Floats:
        framed = [tokenizer.framed(tokenizer.split(one.replace("_", " "))[:most]) for one in chunk]
        outputs = transformer()([Passage(one.ids, range(len(one.ids))) for one in framed])
        return np.array([one.mean(axis=0) for one in outputs])

    vectors: dict[str, Floats] = {}
    chunks = list(_chunks(titles))
    for chunk in tqdm(chunks, "Encoding titles", delay=5, leave=False, disable=None):
        file = pretrained.cache / "titles" / f"{digest_of(chunk)}.npy"
        vectors.update(zip(chunk, cached_array(file, partial(encode, chunk)), strict=True))
    return vectors


def _chunks(titles: Sequence[str]) -> Iterator[list[str]]:
    """Cut titles into chunks by their hashes, so that a new title changes only its own chunk."""
    chunk: list[str] = []
    for title in sorted(set(titles)):
        if chunk and zlib.crc32(title.encode()) % _CHUNK == 0:
            yield chunk
            chunk = []
        chunk.append(title)
    if chunk:
        yield chunk
