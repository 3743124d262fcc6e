"""Word vectors from a Hugging Face model: sums of its mean-centred input embeddings.

Only `tokenizer.json` and one tensor of a safetensors file are read, so none of its code runs.
"""

import hashlib
import json
from collections.abc import Set
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from safetensors import safe_open
from scipy import sparse

from dcabench.core.errors import UsageError
from dcabench.linking.features.ragged import Floats, Ragged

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


class ModelWords:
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
        decoded = [one.strip() for one in self._tokenizer.decode_batch([[i] for i in range(size)])]
        words = sorted(tokens | set(filter(str.isalpha, decoded)))
        pieces = {}
        lowered = self._pieces([word.lower() for word in words])
        for word, own, lower in zip(words, self._pieces(words), lowered, strict=True):
            pieces[word.lower() if own == lower else word] = own
        lists = Ragged.from_lists(list(pieces.values()))
        counts = sparse.csr_array(
            (np.ones(len(lists.ids), np.float32), lists.ids, lists.offsets),
            shape=(len(pieces), len(self._table)),
        )
        return list(pieces), counts @ self._table  # [words, pieces] @ [pieces, d]

    def _pieces(self, words: list[str]) -> list[list[int]]:
        # Byte-level tokenizers spell a word differently after a space.
        spaced = [f" {word}" for word in words]
        return [one.ids for one in self._tokenizer.encode_batch(spaced, add_special_tokens=False)]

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
