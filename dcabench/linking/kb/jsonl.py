"""`--kb jsonl`: a file of entities in dcabench's own format, or a folder to share or extend."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from dcabench.core.errors import InputError
from dcabench.linking.data.annotations import Irregularities, KnowledgeFile
from dcabench.linking.data.formats.files import (
    MAX_TEXT_BYTES,
    check_size,
    parse_lines,
    require_file,
)
from dcabench.linking.data.formats.jsonl import (
    ENTITIES_FILE,
    MAX_LINE_BYTES,
    EntityLine,
    parse_entity,
)
from dcabench.linking.data.text import Entity
from dcabench.linking.features.mapped import hashed

OTHER_IDS_FILE = "other_ids.json"  # the id for each alternative one, kept for extending
MAX_ENTITIES_BYTES = 64 * MAX_TEXT_BYTES


def read_entity_lines(path: Path) -> Iterator[tuple[int, EntityLine]]:
    return parse_lines(path, parse_entity, MAX_LINE_BYTES)


def read_entities(path: Path, *, may_be_empty: bool = True) -> Iterator[Entity]:
    """Stream a file's entities. An id that is listed twice is refused at the end."""
    hashes = array("q")
    for _, line in read_entity_lines(path):
        yield (entity := line.entity())
        hashes.append(hashed(entity.id))
    if not (hashes or may_be_empty):
        raise InputError(path, "holds no entities")
    ordered = np.sort(hashes)
    if repeated := set(ordered[1:][ordered[1:] == ordered[:-1]].tolist()):
        seen = set()
        for number, line in read_entity_lines(path):
            if line.key in seen:
                raise InputError(path, f"{line.key[:80]!r} is listed twice", number)
            if hashed(line.key) in repeated:
                seen.add(line.key)


@dataclass(frozen=True, slots=True, kw_only=True)
class JsonlKnowledge(KnowledgeFile):
    folder: Path | None  # if a whole folder was named


def read_kb(path: Path, irregularities: Irregularities) -> JsonlKnowledge:
    folder = path if path.is_dir() else None
    file = require_file(path / ENTITIES_FILE) if folder else path
    check_size(file, MAX_ENTITIES_BYTES)
    return JsonlKnowledge(
        entities=read_entities(file, may_be_empty=folder is not None),
        other_ids=_other_ids(path / OTHER_IDS_FILE) if folder else {},
        folder=folder,
    )


def _other_ids(path: Path) -> dict[str, str]:
    try:
        return msgspec.json.decode(path.read_bytes(), type=dict[str, str]) if path.exists() else {}
    except msgspec.DecodeError as error:
        raise InputError(path, f"damaged: {error}") from None
