"""Real data, once a reader has put it in the cache."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from dcabench.core.errors import UsageError, unknown
from dcabench.core.files import cached_folder
from dcabench.core.interfaces import Selection
from dcabench.linking.archive import Split, load_kb, save_kb, save_split
from dcabench.linking.documents import Corpus, Document, KnowledgeBase

Converted = tuple[KnowledgeBase, Mapping[str, Sequence[Document]]]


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
            kb, splits = convert()
            save_kb(folder / "kb", kb)
            for split, documents in splits.items():
                if documents:
                    save_split(folder / "splits" / split, documents)

        folder = cached_folder(f"{name}-{content_hash}", build)
        return cls(name=name, content_hash=content_hash, folder=folder, aliases=aliases)

    def validate(self, selection: Selection) -> None:
        total = sum(self._split(selection.split).lengths)
        if selection.mentions is not None and selection.mentions > total:
            raise UsageError(
                f"--mentions {selection.mentions} is more than split {selection.split!r} holds; "
                f"valid: 1 to {total}"
            )

    def load(self, selection: Selection) -> Corpus:
        self.validate(selection)
        split = self._split(selection.split)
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

    def _split(self, name: str) -> Split:
        folders = {path.name: path for path in sorted((self.folder / "splits").iterdir())}
        folders |= {own: folders[ours] for own, ours in self.aliases.items() if ours in folders}
        if name.lower() not in folders:
            raise unknown("split", name, folders)
        return Split(folders[name.lower()])
