"""What `--vectors` names: a text file of word vectors, or a Hugging Face model."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterator, Set
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

import numpy as np
from safetensors import safe_open
from tqdm import tqdm

from dcabench.core.errors import InputError, UsageError
from dcabench.linking.data.formats.files import check_size, hash_files, numbered_lines
from dcabench.linking.features.graph_vectors import count_matrix
from dcabench.linking.features.ragged import Floats, Ragged
from dcabench.linking.features.tokens import WORDS
from dcabench.linking.features.vectors import MAX_ARRAY_BYTES

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
COMMON_WORDS = 30_000  # kept besides the corpus's own, so that new text can be linked

_MODEL_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
_FILE_SUFFIXES = (".txt", ".vec", ".gz", ".bin", ".zip", ".npy")

MAX_WIDTH = 3072  # leaves room for the graph's columns in a workload's arrays

_HEADER = re.compile(r"([0-9]{1,12})\s+([0-9]{1,12})")  # word2vec's: rows and columns
_WORD, _GAP = re.compile(WORDS), re.compile(r"[ \t]+")

_WEIGHTS, _INDEX = "model.safetensors", "model.safetensors.index.json"
# What BERT, GPT-2, T5, Llama and static embedding models call their input embeddings.
_TENSORS = (
    "word_embeddings.weight",
    "wte.weight",
    "shared.weight",
    "embed_tokens.weight",
    "tok_embeddings.weight",
    "embedding.weight",
    "embeddings",
)


class WordSource(Protocol):
    model: str | None  # its name on the Hub; never a path, since it is written to the workload

    @property
    def digest(self) -> str:
        """A hash that tells whether another source gives the same vectors."""

    def vectors(self, tokens: Set[str], common: int) -> tuple[list[str], Floats]:
        """Words and their rows: those that `look_up` tries for the tokens, and common ones."""


def open_words(name: str) -> WordSource:
    path = Path(name).expanduser()
    if path.is_dir():
        return ModelWords(path)
    if path.exists():
        return VectorFile(path)
    if _MODEL_NAME.fullmatch(name) and path.suffix not in _FILE_SUFFIXES:
        return ModelWords(name)
    raise UsageError(
        f"--vectors {name} does not exist; valid: a Hugging Face model's name or folder, "
        "a GloVe or word2vec text file, or none"
    )


class VectorFile:
    """Word vectors from a GloVe or word2vec text file: a word and its numbers a line."""

    model: str | None = None

    def __init__(self, path: Path) -> None:
        self._path = path
        if ".bin" in path.suffixes or path.suffix == ".zip":
            raise InputError(path, "is binary; valid: vectors saved as text, plain or gzipped")
        check_size(path, MAX_ARRAY_BYTES)
        number, line = next(self._lines(), (1, ""))
        header, cells = _HEADER.fullmatch(line), _fields(line)[1:]
        self._promised = int(header[1]) if header else None
        self._width = int(header[2]) if header else len(cells)
        if not 1 <= self._width <= MAX_WIDTH:
            valid = f"a word and 1 to {MAX_WIDTH:,} numbers, separated by spaces or tabs"
            raise InputError(path, f"each line needs {valid}, got {line[:40]!r}", number)
        # A data frame's export numbers its columns, and may give the words' column no name.
        if not header and _counts_columns(_fields(line)):
            self._width += 1
        self._has_header = bool(header) or _counts_columns(_fields(line)[-self._width :])
        if not self._has_header:
            self._row(number, line)

    @cached_property
    def digest(self) -> str:
        return hash_files({"vectors": (self._path, MAX_ARRAY_BYTES)}, recipe=1)

    def vectors(self, tokens: Set[str], common: int) -> tuple[list[str], Floats]:
        """Read the tokens' vectors, and those of the file's first `common` (frequent) words.

        A repeated word keeps its first row.
        """
        wanted, lines = {*tokens, *map(str.lower, tokens)}, self._lines()
        if self._has_header:
            next(lines)
        rows: dict[str, Floats] = {}
        count, has_words = 0, False
        for number, line in tqdm(lines, self._path.name, self._promised, False, disable=None):
            count += 1
            # Other white space can be part of a word, or all of it.
            word = unicodedata.normalize("NFC", _GAP.split(line, maxsplit=1)[0])
            has_words = has_words or not _is_number(word)
            needed = word in wanted or (count <= common and _WORD.fullmatch(word))
            if needed and word not in rows and (row := self._row(number, line)) is not None:
                rows[word] = row
        if self._promised not in (None, count):
            problem = f"its first line promises {self._promised:,} words, but {count:,} follow"
            raise InputError(self._path, problem)
        if not has_words:
            raise InputError(self._path, "holds no words; each line must begin with its word")
        return list(rows), np.array(list(rows.values()), np.float32).reshape(-1, self._width)

    def _lines(self) -> Iterator[tuple[int, str]]:
        lines = numbered_lines(self._path)
        return ((number, text) for number, line in lines if (text := line.strip(" \t")).strip())

    def _row(self, number: int, line: str) -> Floats | None:
        """Parse a line's vector. None for a phrase, such as GloVe's "at name@domain.com"."""
        word, *cells = _fields(line)
        extra = len(cells) - self._width
        if extra > 0 and not _is_number(cells[extra - 1]):
            return None
        row = _finite(cells)
        if row is not None and not extra:
            return None if " " in word else row
        found = f"{len(cells):,}"
        if row is None:
            found = repr(next(cell for cell in cells if _finite([cell]) is None)[:40])
        problem = f"needs a word and {self._width} finite numbers, as the first line sets out"
        valid = "numbers such as -0.25 or 1e-3, without quotes, and no title above them"
        raise InputError(self._path, f"{problem}, but has {found}; valid: {valid}", number)


def _fields(line: str) -> list[str]:
    """A line's word and its numbers. A word that ends in a tab may hold spaces."""
    word, _, numbers = line.partition("\t" if "\t" in line else " ")
    return [word.rstrip(" "), *filter(None, _GAP.split(numbers))]


def _counts_columns(cells: list[str]) -> bool:
    return len(cells) > 2 and cells == [str(column) for column in range(len(cells))]


def _finite(cells: list[str]) -> Floats | None:
    try:
        with np.errstate(over="ignore"):
            row = np.array(cells, np.float32)
    except ValueError:
        return None
    return row if np.isfinite(row).all() else None


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


class ModelWords:
    """Word vectors from a Hugging Face model: sums of its mean-centred input embeddings.

    Only `tokenizer.json` and one tensor of a safetensors file are read, so none of its code runs.
    """

    def __init__(self, source: str | Path) -> None:
        """Load a model by its name on the Hub, or from a folder."""
        if not (find_spec("tokenizers") and find_spec("huggingface_hub")):
            raise UsageError(
                "vectors from a model need an extra: pip install 'dcabench[prepare]'; "
                "valid without it: --vectors FILE or --vectors none"
            )
        from tokenizers import Tokenizer

        self._source, self.model = source, source if isinstance(source, str) else None
        try:
            self._tokenizer = Tokenizer.from_file(str(self._require("tokenizer.json")))
            table = self._embeddings()  # [pieces, d]
        except UsageError:
            raise
        except Exception as error:  # `tokenizers` raises plain Exception
            raise self._refusal(str(error).strip().partition("\n")[0][:200]) from None
        if table.ndim != 2 or max(self._tokenizer.get_vocab().values()) >= len(table):
            raise self._refusal("its embeddings do not fit its tokenizer")
        if not np.isfinite(table).all():
            raise self._refusal("its embeddings hold NaN or infinity")
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self.digest = hashlib.sha256(table.tobytes()).hexdigest()[:16]
        self._table = table - table.mean(axis=0, dtype=np.float64).astype(np.float32)
        added = self._tokenizer.get_added_tokens_decoder()
        self._table[[piece for piece, token in added.items() if token.special]] = 0

    def vectors(self, tokens: Set[str], common: int) -> tuple[list[str], Floats]:
        size = min(common, self._tokenizer.get_vocab_size())
        decoded = [
            piece.strip() for piece in self._tokenizer.decode_batch([[i] for i in range(size)])
        ]
        words = sorted(tokens | set(filter(str.isalpha, decoded)))
        pieces = {}
        lowered = self._pieces([word.lower() for word in words])
        for word, own, lower in zip(words, self._pieces(words), lowered, strict=True):
            pieces[word.lower() if own == lower else word] = own
        counts = count_matrix(Ragged.from_lists(list(pieces.values())), len(self._table))
        return list(pieces), counts @ self._table  # [words, pieces] @ [pieces, d]

    def _pieces(self, words: list[str]) -> list[list[int]]:
        # Byte-level tokenizers spell a word differently after a space.
        spaced = [f" {word}" for word in words]
        return [
            encoding.ids
            for encoding in self._tokenizer.encode_batch(spaced, add_special_tokens=False)
        ]

    def _embeddings(self) -> Floats:
        file = self._find(_WEIGHTS)
        if file is None and (index := self._find(_INDEX)):
            shards = json.loads(index.read_bytes())["weight_map"]
            file = self._require(Path(shards[self._tensor(list(shards))]).name)
        if file is None:
            raise self._refusal(f"it has no {_WEIGHTS}, and other weight files can run code")
        with safe_open(file, "pt") as tensors:  # NumPy has no bfloat16
            return np.asarray(tensors.get_tensor(self._tensor(tensors.keys())).float().numpy())

    def _tensor(self, names: list[str]) -> str:
        for ending in _TENSORS:
            for name in names:
                if f".{name}".endswith(f".{ending}"):
                    return name
        raise self._refusal(f"it has no input embeddings named {', '.join(_TENSORS)}")

    def _find(self, name: str) -> Path | None:
        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

        if isinstance(self._source, Path):
            return file if (file := self._source / name).is_file() else None
        try:
            return Path(hf_hub_download(self._source, name))
        except LocalEntryNotFoundError:
            raise self._refusal("it is not in the cache, and the Hub did not give it") from None
        except EntryNotFoundError:
            return None

    def _require(self, name: str) -> Path:
        if (file := self._find(name)) is None:
            raise self._refusal(f"it has no {name}")
        return file

    def _refusal(self, cause: str) -> UsageError:
        return UsageError(
            f"--vectors {self._source} does not load as a model: {cause}; "
            "valid: another model, a GloVe or word2vec text file, or none"
        )
