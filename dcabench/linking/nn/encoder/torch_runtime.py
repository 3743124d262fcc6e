"""A transformer in PyTorch: as transformers runs it, or without the work that nothing reads."""

import warnings
from typing import Any

import torch
from torch import Tensor

from dcabench.core.interfaces import REFERENCE, Runtime
from dcabench.linking.features.ragged import Floats
from dcabench.linking.nn.encoder.transformer import Padded, Transformer, Variant

_LIKE_BERT = ("bert", "roberta", "xlm-roberta")  # whose layers have the same parts


class Outputs(torch.nn.Module):
    """From the arrays of `Padded` to the outputs that it reads, [r, h].

    After the last attention each token goes on alone, so with `trim` the others stop there.
    """

    def __init__(self, variant: Variant, *, trim: bool, **changes: object) -> None:
        super().__init__()
        if variant.layers is not None:
            changes["num_hidden_layers"] = variant.layers
        self.model = variant.pretrained.module(**changes)
        tuned = {name: torch.as_tensor(value) for name, value in variant.weights.items()}
        self.model.load_state_dict(tuned, strict=False)
        self._typed = getattr(self.model.config, "type_vocab_size", 0) > 1
        self._trim = trim and self.model.config.model_type in _LIKE_BERT
        self.eval()

    def forward(self, ids: Tensor, mask: Tensor, types: Tensor, read: Tensor) -> Tensor:
        def chosen(_: object, states: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            # [b, t, h] -> [1, r, h]
            return tuple(one.flatten(0, 1).index_select(0, read)[None] for one in states)

        inputs = {"input_ids": ids, "attention_mask": mask}
        if self._typed:
            inputs["token_type_ids"] = types
        if not self._trim:
            return chosen(None, (self.model(**inputs).last_hidden_state,))[0][0]
        with self.model.encoder.layer[-1].attention.output.register_forward_pre_hook(chosen):
            outputs: Tensor = self.model(**inputs).last_hidden_state[0]
        return outputs


class TorchTransformer(Transformer):
    def __init__(self, variant: Variant, runtime: Runtime) -> None:
        super().__init__(variant, runtime, "PyTorch")
        torch.set_num_threads(runtime.threads)
        torch.backends.cuda.matmul.allow_tf32 = False
        self._device = torch.device(runtime.device)
        kind = torch.bfloat16 if variant.precision == "bf16" else torch.float32
        self._outputs = Outputs(variant, trim=runtime.backend != REFERENCE).to(self._device, kind)
        if variant.precision == "int8":
            _quantise(self._outputs)

    @torch.inference_mode()
    def run(self, batch: Padded) -> Floats:
        outputs: Tensor = self._outputs(*(torch.as_tensor(x, device=self._device) for x in batch))
        return outputs.float().cpu().numpy()


def _quantise(module: torch.nn.Module) -> None:
    with warnings.catch_warnings(action="ignore"):  # it is moving to a package of its own
        tools: Any = torch.ao.quantization
        layers = {torch.nn.Linear: tools.per_channel_dynamic_qconfig}
        tools.quantize_dynamic(module, layers, inplace=True)
