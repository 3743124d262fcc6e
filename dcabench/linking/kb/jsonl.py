"""`--kb jsonl`: a file of entities in dcabench's own format, or a workload to extend."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec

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

OTHER_IDS_FILE = "other_ids.json"  # the id for each alternative one, kept for extending
MAX_ENTITIES_BYTES = 8 * MAX_TEXT_BYTES


def read_entity_lines(path: Path) -> list[EntityLine]:
    lines: dict[str, EntityLine] = {}
    for number, line in parse_lines(path, parse_entity, MAX_LINE_BYTES):
        if lines.setdefault(line.key, line) is not line:
            raise InputError(path, f"{line.key[:80]!r} is listed twice", number)
    return list(lines.values())


@dataclass(frozen=True, slots=True, kw_only=True)
class JsonlKnowledge(KnowledgeFile):
    folder: Path | None  # if a whole workload was named
    neighbours: Mapping[str, list[str]]  # words, by entity id; `Entity` has no place for them


def read_kb(path: Path, irregularities: Irregularities) -> JsonlKnowledge:
    """Read a file of entities, or a workload's folder to extend."""
    folder = path if path.is_dir() else None
    file = require_file(path / ENTITIES_FILE) if folder else path
    check_size(file, MAX_ENTITIES_BYTES)
    lines = read_entity_lines(file)
    if not (lines or folder):
        raise InputError(file, "holds no entities")
    return JsonlKnowledge(
        entities=[line.entity() for line in lines],
        other_ids=_other_ids(path / OTHER_IDS_FILE) if folder else {},
        folder=folder,
        neighbours={line.key: line.neighbours for line in lines if line.neighbours is not None},
    )


def _other_ids(path: Path) -> dict[str, str]:
    try:
        return msgspec.json.decode(path.read_bytes(), type=dict[str, str]) if path.exists() else {}
    except msgspec.DecodeError as error:
        raise InputError(path, f"damaged: {error}") from None
