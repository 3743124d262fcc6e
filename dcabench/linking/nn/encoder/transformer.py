"""Runs a transformer on token sequences, in whichever runtime suits the backend."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from dcabench.core.errors import UsageError, WrongAnswerError
from dcabench.core.interfaces import REFERENCE, Runtime
from dcabench.linking.features.ragged import Floats, Offsets
from dcabench.linking.nn.encoder.pretrained import Pretrained

# Tokens in a batch, and the shortest sequence in it as a share of the longest. A processor gains
# nothing from large batches and pays for padding; a GPU is the other way round.
_CPU_BATCH, _GPU_BATCH = (512, 0.9), (16384, 0.5)
_SLACK = {"float32": 1e-3, "bf16": 0.1, "int8": 0.4}  # of the outputs' norm


class Passage(NamedTuple):
    """One input sequence."""

    ids: Sequence[int]  # [t], special tokens included
    read: Sequence[int]  # [r]: the places whose outputs are wanted
    types: Sequence[int] | int = 0  # [t]: which text of a pair


class Padded(NamedTuple):
    ids: Offsets  # [b, t]
    mask: Offsets  # [b, t]
    types: Offsets  # [b, t]
    read: Offsets  # [r], into the b t places

    @classmethod
    def of(cls, passages: Sequence[Passage]) -> "Padded":
        longest = max(len(one.ids) for one in passages)
        ids, mask, types = np.zeros((3, len(passages), longest), np.int64)
        for row, one in enumerate(passages):
            real = row, slice(len(one.ids))
            ids[real], mask[real], types[real] = one.ids, 1, one.types
        read = [np.add(one.read, row * longest) for row, one in enumerate(passages)]
        return cls(ids, mask, types, np.concatenate(read))


class Variant(NamedTuple):
    """A pretrained model as one method uses it."""

    pretrained: Pretrained
    precision: str = "float32"
    layers: int | None = None  # keep only the first so many
    weights: Mapping[str, Floats] = MappingProxyType({})  # fine-tuned ones, by PyTorch's names


class Transformer(ABC):
    def __init__(self, variant: Variant, runtime: Runtime, name: str) -> None:
        self.implementation = f"{variant.pretrained.label}, {name}, {variant.precision}"
        self._limits = _CPU_BATCH if runtime.device == "cpu" else _GPU_BATCH

    @abstractmethod
    def run(self, batch: Padded) -> Floats:
        """The last layer's outputs that the batch reads: [r, h]."""

    def __call__(self, passages: Sequence[Passage]) -> list[Floats]:
        """Return each passage's wanted outputs, [r, h]."""
        outputs: dict[int, Floats] = {}
        for members in self._batches([len(one.ids) for one in passages]):
            batch = [passages[place] for place in members]
            ends = np.cumsum([len(one.read) for one in batch])
            outputs.update(zip(members, np.split(self.run(Padded.of(batch)), ends), strict=False))
        return [outputs[place] for place in range(len(passages))]

    def _batches(self, lengths: Sequence[int]) -> Iterator[list[int]]:
        (most, share), members = self._limits, list[int]()
        for place in sorted(range(len(lengths)), key=lambda at: -lengths[at]):
            longest = lengths[members[0]] if members else 0
            if longest * (len(members) + 1) > most or lengths[place] < share * longest:
                yield members
                members = []
            members.append(place)
        if members:
            yield members


def open_transformer(variant: Variant, runtime: Runtime) -> Transformer:
    if variant.precision == "int8" and runtime.device != "cpu":
        raise UsageError("precision=int8 is for the CPU; valid on a GPU: float32, bf16")
    # ONNX Runtime's CPU package has neither bfloat16 products on x86 nor CUDA.
    if runtime.backend != REFERENCE and runtime.device == "cpu" and variant.precision != "bf16":
        from dcabench.linking.nn.encoder.onnx_runtime import OnnxTransformer

        return OnnxTransformer(variant, runtime)
    from dcabench.linking.nn.encoder.torch_runtime import TorchTransformer

    return TorchTransformer(variant, runtime)


def check_transformer(variant: Variant, runtime: Runtime, passages: Sequence[Passage]) -> None:
    """Raise WrongAnswerError unless a runtime's outputs match plain PyTorch's in float32."""
    if not passages:
        return
    judge = Runtime(backend=REFERENCE, threads=runtime.threads)
    found = np.concatenate(open_transformer(variant, runtime)(passages))
    exact = variant._replace(precision="float32")
    expected = np.concatenate(open_transformer(exact, judge)(passages))
    error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
    if not error <= _SLACK[variant.precision]:
        raise WrongAnswerError(f"the encoder's outputs differ from the reference's by {error:.2%}")


def transformer_flops(variant: Variant, passages: Iterable[Passage]) -> int:
    """Count operations. In the last layer, an unread token needs only its key and value."""
    shape = variant.pretrained.shape
    layers, h, total = variant.layers or shape.layers, shape.width, 0
    for one in passages:
        t, r = len(one.ids), len(one.read)
        token = 2 * shape.layer_weights + 4 * t * h
        total += ((layers - 1) * t + r) * token + (t - r) * 4 * h * h
    return total
