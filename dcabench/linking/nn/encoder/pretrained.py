"""A Hugging Face model at one revision. Only its configuration, tokenizer and weights are read."""

import hashlib
import importlib.util
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import safetensors.numpy

from dcabench.core.cache import cached_folder
from dcabench.core.errors import UsageError
from dcabench.core.interfaces import Model, Weights
from dcabench.linking.features.ragged import Floats
from dcabench.linking.settings import EncoderSettings

REVISION = "encoder_revision"  # among the weights, a byte a number, so that checkpoints keep it
_PACKAGES = ("transformers", "onnx", "onnxruntime")
_RECIPE = 2  # change it with any change to what is cached for a model
_CONFIG, _TOKENIZER, _SHAPE = "config.json", "tokenizer.json", "shape.json"
_WEIGHTS, _HEAD = "weights.safetensors", "head.npz"


class Shape(msgspec.Struct, frozen=True):
    width: int
    layers: int
    layer_weights: int  # of one layer
    longest: int  # tokens in a sequence


@dataclass(frozen=True)
class Pretrained:
    source: str  # a name on the hub, or a folder
    revision: str  # 40 hexadecimal digits: the commit, or a digest of the folder's files
    is_folder: bool

    @classmethod
    def find(cls, settings: EncoderSettings, revision: str | None = None) -> "Pretrained":
        if missing := [name for name in _PACKAGES if importlib.util.find_spec(name) is None]:
            raise UsageError(f"encoders need {missing[0]}; run: pip install 'dcabench[encoders]'")
        if (folder := Path(settings.encoder).expanduser()).is_dir():
            if not (folder / _CONFIG).is_file():
                raise UsageError(f"encoder folder {folder.name!r} has no {_CONFIG}")
            return cls(str(folder.resolve()), _digest(folder), True)
        if not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", settings.encoder):
            raise UsageError(f"no encoder folder {folder.name!r}; valid: a folder or a hub name")
        commit = _commit(settings.encoder, settings.revision or revision)
        return cls(settings.encoder, commit, False)

    @classmethod
    def of(cls, model: Model) -> "Pretrained":
        """Find the pretrained model and revision that a model's weights were trained on."""
        revision = model.weights[REVISION].round().astype(np.uint8).tobytes().hex()
        found = cls.find(model.settings, revision)
        if found.revision != revision:
            raise UsageError(
                f"these weights are for revision {revision[:12]} of their encoder, not "
                f"{found.label}; valid: that revision, or a checkpoint trained on this one"
            )
        return found

    @property
    def label(self) -> str:
        """The name and revision to show in records, which is never a path."""
        return f"{Path(self.source).name if self.is_folder else self.source}@{self.revision[:12]}"

    def stamp(self) -> Weights:
        return {REVISION: np.array(list(bytes.fromhex(self.revision)), np.float32)}

    @cached_property
    def cache(self) -> Path:
        """The model's cache folder, which saves the tuned backend from importing transformers."""
        return cached_folder(f"encoder-{self.revision}-{_RECIPE}", self._describe)

    @cached_property
    def shape(self) -> Shape:
        return msgspec.json.decode((self.cache / _SHAPE).read_bytes(), type=Shape)

    def tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(str(self.cache / _TOKENIZER))
        tokenizer.no_truncation()
        tokenizer.no_padding()
        tokenizer.encode_special_tokens = True  # "[SEP]" in a user's text is text
        return tokenizer

    def module(self, **changes: Any) -> Any:
        """The PyTorch model, with these changes to its configuration."""
        import torch
        from transformers import AutoModel

        with self._loading() as options:
            module, report = AutoModel.from_pretrained(
                self.source,
                use_safetensors=True,  # the other format is a pickle
                dtype=torch.float32,
                output_loading_info=True,
                **options,
                **changes,
            )
            if module.config.is_encoder_decoder or not hasattr(module, "embeddings"):
                raise ValueError("it is not an encoder like BERT")
            if lacking := [name for name in report["missing_keys"] if "pooler" not in name]:
                raise ValueError(f"its weights lack {min(lacking)}")
        module.pooler = None
        return module.eval().requires_grad_(False)

    def layer_weights(self, layers: int) -> Weights:
        """The weights of the first `layers` layers, for fine-tuning."""

        def save(folder: Path) -> None:
            found = layer_parameters(self.module(num_hidden_layers=layers))
            arrays = {name: np.ascontiguousarray(one.numpy()) for name, one in found.items()}
            safetensors.numpy.save_file(arrays, folder / _WEIGHTS)

        folder = cached_folder(f"{self.cache.name}/layers-{layers}", save)
        return safetensors.numpy.load_file(folder / _WEIGHTS)

    def token_head(self) -> tuple[list[str], Floats, Floats]:
        """A token classifier's labels, and the weights, [k, h], and bias of its last layer."""

        def save(folder: Path) -> None:
            from transformers import AutoModelForTokenClassification

            with self._loading() as options:
                module, report = AutoModelForTokenClassification.from_pretrained(
                    self.source, use_safetensors=True, output_loading_info=True, **options
                )
                if report["missing_keys"]:
                    raise ValueError("it is no token classifier")
                head = module.classifier.weight, module.classifier.bias
                weights, bias = (one.detach().float().numpy() for one in head)
            labels = [module.config.id2label[number] for number in range(len(bias))]
            np.savez(folder / _HEAD, labels=labels, weights=weights, bias=bias)

        with np.load(cached_folder(f"{self.cache.name}/token-head", save) / _HEAD) as head:
            return head["labels"].tolist(), head["weights"], head["bias"]

    def _describe(self, folder: Path) -> None:
        from transformers import AutoTokenizer

        module = self.module()
        with self._loading() as options:
            tokenizer = AutoTokenizer.from_pretrained(self.source, **options)
            if len(tokenizer) <= len(tokenizer.all_special_ids):
                raise ValueError("it has no tokenizer")
            tokenizer.backend_tokenizer.save(str(folder / _TOKENIZER))
            config = module.config
            weights = sum(one.numel() for one in layer_parameters(module).values())
            shape = Shape(
                width=config.hidden_size,
                layers=config.num_hidden_layers,
                layer_weights=weights // config.num_hidden_layers,
                longest=min(tokenizer.model_max_length, _positions(module)),
            )
        (folder / _SHAPE).write_bytes(msgspec.json.encode(shape))

    @contextmanager
    def _loading(self) -> Iterator[dict[str, Any]]:
        """Gives the options for `from_pretrained`, quietens it, and makes its errors one line."""
        from transformers.utils import logging

        log: Any = logging
        verbosity, bars = log.get_verbosity(), log.is_progress_bar_enabled()
        log.set_verbosity_error()
        log.disable_progress_bar()
        try:
            with _one_line(self.label):
                revision = None if self.is_folder else self.revision
                yield {"revision": revision, "trust_remote_code": False}
        finally:
            log.set_verbosity(verbosity)
            if bars:
                log.enable_progress_bar()


def layer_parameters(module: Any) -> dict[str, Any]:
    """A PyTorch model's parameters by name, except the embeddings."""
    return {k: one for k, one in module.named_parameters() if not k.startswith("embeddings.")}


def _positions(module: Any) -> int:
    """The most tokens that a model can number. RoBERTa and MPNet start after the padding's id."""
    padding = getattr(getattr(module.embeddings, "position_embeddings", None), "padding_idx", None)
    return int(module.config.max_position_embeddings - (0 if padding is None else padding + 1))


def _commit(name: str, revision: str | None) -> str:
    """Resolve a revision to a commit. Asks the hub only if the model is not on this machine."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    with _one_line(name):
        known = try_to_load_from_cache(name, _CONFIG, revision=revision)
        file = (
            known if isinstance(known, str) else hf_hub_download(name, _CONFIG, revision=revision)
        )
    return Path(file).parent.name  # snapshots/COMMIT/config.json


def _digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(folder.iterdir()):
        if path.suffix in (".json", ".safetensors", ".txt", ".model") and path.is_file():
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:40]


@contextmanager
def _one_line(name: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # the hub, transformers and safetensors share no base class
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise UsageError(f"cannot load encoder {name!r}: {reason}") from None
