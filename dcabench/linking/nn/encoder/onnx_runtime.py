"""A transformer in ONNX Runtime, exported from the user's own model the first time."""

import hashlib
import logging
import warnings
from pathlib import Path

import numpy as np
import onnxruntime

from dcabench.core.cache import cached_folder
from dcabench.core.errors import UsageError
from dcabench.core.interfaces import Runtime
from dcabench.linking.features.ragged import Floats
from dcabench.linking.nn.encoder.transformer import Padded, Passage, Transformer, Variant

_FILE = "model.onnx"


class OnnxTransformer(Transformer):
    def __init__(self, variant: Variant, runtime: Runtime) -> None:
        super().__init__(variant, runtime, "ONNX Runtime")
        self._session = _Session(_exported(variant), runtime.threads)

    def run(self, batch: Padded) -> Floats:
        return self._session(batch)


class _Session:
    def __init__(self, file: Path, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
        options.enable_mem_pattern = False  # a plan for each shape, and few shapes come twice
        # Idle threads would take cores from the stages that follow.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
        self._names = [one.name for one in self._session.get_inputs()]  # some models read no types

    def __call__(self, batch: Padded) -> Floats:
        outputs: Floats = self._session.run(None, {k: getattr(batch, k) for k in self._names})[0]
        return outputs


def _exported(variant: Variant) -> Path:
    digest = hashlib.sha256(str(variant.layers).encode())
    for name in sorted(variant.weights):
        digest.update(variant.weights[name].tobytes())
    name = f"{variant.pretrained.cache.name}/onnx-{digest.hexdigest()[:16]}"
    exact = cached_folder(name, lambda draft: _export(variant, draft / _FILE)) / _FILE
    if variant.precision != "int8":
        return exact
    return cached_folder(f"{name}-int8", lambda draft: _quantise(exact, draft / _FILE)) / _FILE


def _export(variant: Variant, file: Path) -> None:
    import torch

    from dcabench.linking.nn.encoder.torch_runtime import Outputs

    module = Outputs(variant, trim=True, attn_implementation="eager")
    traced = Padded.of([Passage([2, 3, 4, 5, 3], [0, 2]), Passage([2, 5, 3], [1])])
    axes = {name: {0: "b", 1: "t"} for name in ("ids", "mask", "types")}
    with warnings.catch_warnings(action="ignore"):  # of branches on shapes; see the trial below
        torch.onnx.export(
            module,
            tuple(map(torch.as_tensor, traced)),
            file,
            input_names=list(Padded._fields),
            output_names=["outputs"],
            dynamic_axes=axes | {"read": {0: "r"}, "outputs": {0: "r"}},
            opset_version=17,
            dynamo=False,  # the newer exporter needs one more package
        )
    trial = Padded.of([Passage([2, 4] * length, [0, length]) for length in (4, 3, 1)])
    expected = module(*map(torch.as_tensor, trial)).numpy()
    if not np.allclose(_Session(file, 1)(trial), expected, atol=1e-3):
        label = variant.pretrained.label
        raise UsageError(f"encoder {label} does not export to ONNX; valid: one like BERT")


def _quantise(exact: Path, file: Path) -> None:
    """Quantise a model: 8 bits for activations, but 7 for weights, as 8 overflow AVX2's sums."""
    from onnxruntime.quantization import quantize_dynamic

    disabled = logging.root.manager.disable
    logging.disable(logging.WARNING)  # it advises a step that changes nothing here
    try:
        quantize_dynamic(exact, file, ["MatMul"], per_channel=True, reduce_range=True)
    finally:
        logging.disable(disabled)
