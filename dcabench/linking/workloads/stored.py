"""Real data, once a reader has put it in the cache."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import msgspec

from dcabench.core.errors import UsageError, unknown
from dcabench.core.files import cached_folder
from dcabench.core.interfaces import Selection
from dcabench.linking.features.array_store import Split, load_kb, save_kb, save_split
from dcabench.linking.features.documents import Corpus, Document, KnowledgeBase

_LABELS = "labels.json"  # apart from the arrays, so that timing workers never load it


@dataclass(frozen=True, slots=True)
class MentionLabel:
    """The names behind one mention's ids."""

    text: str
    candidates: list[str]  # titles in slot order, before any cap
    gold: str | None  # a title; None if the data names none


Splits = Mapping[str, Sequence[Document]]
Labels = Mapping[str, Sequence[MentionLabel]]  # by split, in its mention order
Converted = tuple[KnowledgeBase, Splits] | tuple[KnowledgeBase, Splits, Labels]


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredWorkload:
    name: str
    content_hash: str
    folder: Path
    aliases: Mapping[str, str]  # the data set's own split names, in lower case, to the stored ones

    @classmethod
    def cached(
        cls,
        name: str,
        content_hash: str,
        convert: Callable[[], Converted],
        aliases: Mapping[str, str],
    ) -> "StoredWorkload":
        """Calls `convert` only if the cache lacks `content_hash`, which must cover the recipe."""

        def build(folder: Path) -> None:
            converted = convert()
            kb, splits = converted[:2]
            labels = converted[2] if len(converted) == 3 else {}
            save_kb(folder / "kb", kb)
            for split, documents in splits.items():
                if documents:
                    save_split(folder / "splits" / split, documents)
                    named = labels[split] if labels else labels_from_ids(documents)
                    (folder / "splits" / split / _LABELS).write_bytes(msgspec.json.encode(named))

        folder = cached_folder(f"{name}-{content_hash}", build)
        return cls(name=name, content_hash=content_hash, folder=folder, aliases=aliases)

    def validate(self, selection: Selection) -> None:
        total = sum(Split(self._folder(selection.split)).lengths)
        if selection.mentions is not None and selection.mentions > total:
            raise UsageError(
                f"--mentions {selection.mentions} is more than split {selection.split!r} holds; "
                f"valid: 1 to {total}"
            )

    def load(self, selection: Selection) -> Corpus:
        self.validate(selection)
        split = Split(self._folder(selection.split))
        names, lengths = split.names, split.lengths
        if selection.mentions is not None:
            # Join the documents and cut them afresh, so that every length sees the same mentions.
            lengths = [selection.mentions] * (sum(lengths) // selection.mentions)
            names = [f"piece-{number + 1}" for number in range(len(lengths))]
        pieces = list(zip(names, accumulate([0, *lengths]), lengths, strict=False))
        documents = [
            split.piece(*piece, selection.candidates) for piece in pieces[: selection.documents]
        ]
        return Corpus(load_kb(self.folder / "kb"), documents)

    def labels(self, split: str) -> list[MentionLabel]:
        """One for each mention of the whole split, in order."""
        content = (self._folder(split) / _LABELS).read_bytes()
        return msgspec.json.decode(content, type=list[MentionLabel])

    def _folder(self, name: str) -> Path:
        folders = {path.name: path for path in sorted((self.folder / "splits").iterdir())}
        folders |= {own: folders[ours] for own, ours in self.aliases.items() if ours in folders}
        if name.lower() not in folders:
            raise unknown("split", name, folders)
        return folders[name.lower()]


def labels_from_ids(documents: Sequence[Document]) -> list[MentionLabel]:
    """For data without names: an entity's id stands in for its title."""
    labels = []
    for document in documents:
        for mention, gold in enumerate(document.gold):
            ids = [str(id_) for id_ in document.candidates.row(mention)]
            labels.append(MentionLabel("", ids, ids[gold] if gold >= 0 else None))
    return labels
