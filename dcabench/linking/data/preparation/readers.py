"""What `--corpus` and `--kb` name: a format, found by entry point, and a path."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import msgspec
from tqdm import tqdm

from dcabench.core.errors import InputError, UsageError, unknown
from dcabench.linking.data.annotations import (
    AnnotatedDocument,
    CorpusFile,
    Irregularities,
    KnowledgeFile,
)
from dcabench.linking.data.formats.files import BadLineError
from dcabench.linking.data.formats.jsonl import EntityLine, type_name
from dcabench.linking.data.text import Entity

Splits = dict[str, list[AnnotatedDocument]]

_ARGUMENT = re.compile(r"\s*(?:([^=:]*)=)?([^:]+):\s*(.*\S)\s*")
_SPLIT = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")  # it becomes a file's name


@dataclass(frozen=True, slots=True, kw_only=True)
class Input:
    reader: Callable[[Path, Irregularities], Any]
    path: Path
    split: str | None


def find_input(flag: str, argument: str) -> Input:
    """Parse a value of `--corpus` or `--kb`. Nothing is read yet, so a mistake shows at once."""
    installed = {
        point.name.lower(): point for point in entry_points(group=f"dcabench.{flag}_formats")
    }
    match = _ARGUMENT.fullmatch(argument)
    if match is None or (flag == "kb" and match[1] is not None):
        form = "FORMAT:PATH" if flag == "kb" else "[SPLIT=]FORMAT:PATH"
        formats = ", ".join(sorted(installed))
        raise UsageError(f"bad --{flag} {argument!r}; valid: {form}, with a FORMAT of {formats}")
    split, name = match[1] and match[1].strip().lower(), match[2].strip().lower()
    if split is not None and not _SPLIT.fullmatch(split):
        raise UsageError(f"bad split {match[1]!r}; valid: train, dev, test, or a word of your own")
    if name not in installed:
        raise unknown(f"--{flag} format", name, sorted(installed))
    if not (path := Path(match[3]).expanduser()).exists():
        raise InputError(path, "does not exist")
    try:
        reader = installed[name].load()
    except Exception as error:  # a plug-in can raise anything
        raise UsageError(f"--{flag} format {name!r} does not load: {error!r}") from error
    return Input(reader=reader, path=path, split=split)


def read_corpora(
    inputs: Sequence[Input], irregularities: Irregularities, progress: bool
) -> tuple[Splits, list[str], dict[str, set[str]]]:
    """The documents by split, the corpora's notes, and the documents' ids by their origin."""
    splits: Splits = {}
    notes: list[str] = []
    held_out: dict[str, set[str]] = {}
    origins: dict[tuple[str, str], Path] = {}
    for given in inputs:
        corpus: CorpusFile = given.reader(given.path, irregularities)
        before = len(origins)
        hidden = None if progress else True
        for document in tqdm(corpus.documents, given.path.name, leave=False, disable=hidden):
            split = given.split or (corpus.split_of(document.id) if corpus.split_of else "test")
            if first := origins.get((split, document.id)):
                problem = f"document {document.id[:80]!r} is in split {split} already, from {first}"
                raise InputError(given.path, f"{problem}; name each file once, or give it a SPLIT=")
            origins[split, document.id] = given.path
            splits.setdefault(split, []).append(document)
            if corpus.origin is not None:
                held_out.setdefault(corpus.origin, set()).add(document.id)
        if len(origins) == before:
            raise InputError(given.path, "holds no documents")
        notes += corpus.notes
    return splits, notes, held_out


def read_knowledge(given: Input, irregularities: Irregularities) -> KnowledgeFile:
    """Open a knowledge base. The bundled readers check their own entities, line by line."""
    source: KnowledgeFile = given.reader(given.path, irregularities)
    if getattr(given.reader, "__module__", "").startswith("dcabench."):
        return source
    return replace(source, entities=_checked(source.entities, given.path))


def _checked(entities: Iterable[Entity], path: Path) -> Iterator[Entity]:
    """Hold a plug-in's entities to the rules of a `jsonl` line."""
    for entity in entities:
        try:
            fields = msgspec.structs.asdict(entity)
            if counts := fields.pop("alias_counts"):
                if len(counts) != len(entity.aliases):
                    raise BadLineError("alias_counts needs one count for each alias")
                fields["aliases"] = dict(zip(entity.aliases, counts, strict=True))
            line = msgspec.json.decode(msgspec.json.encode(fields), type=EntityLine)
            kind = type_name(line.type)
        except (BadLineError, TypeError, ValueError, msgspec.ValidationError) as error:
            raise InputError(path, f"entity {str(entity.id)[:80]!r}: {error}") from None
        yield msgspec.structs.replace(
            entity, id=str(entity.id), description=entity.description or "", type=kind
        )
