"""The bi-encoder: one transformer pass over a document, against precomputed entity vectors."""

from dataclasses import dataclass
from typing import Any, Literal

from dcabench.core.interfaces import Learner
from dcabench.linking.api import Model, Runtime
from dcabench.linking.corpus import Corpus
from dcabench.linking.pipeline.method import LinkingMethod
from dcabench.linking.pipeline.stages import Chooser
from dcabench_baselines.independent import Local, LocalSettings

_LOCAL = Local()


@dataclass(frozen=True, slots=True, kw_only=True)
class BiEncoderSettings(LocalSettings):
    local_model: Literal["encoder"] = "encoder"


class BiEncoder(LinkingMethod):
    """The method `local` with `local_model=encoder`.

    It is no `Linker`, since it cannot start from id arrays, and its weights suit any vectors.
    """

    role, title, colour = "not collective", "Bi-encoder", "#D55E00"
    settings, training, backends = BiEncoderSettings, Local.training, Local.backends

    def build(self, data: Corpus, settings: Any, seed: int) -> Model:
        return _LOCAL.build(data, settings, seed)

    def chooser(self, model: Model, data: Corpus, runtime: Runtime) -> Chooser:
        return _LOCAL.chooser(model, data, runtime)

    def check_backend(self, model: Model, data: Corpus, runtime: Runtime) -> None:
        _LOCAL.check_backend(model, data, runtime)

    def flops(self, model: Model, data: Corpus) -> float | None:
        return _LOCAL.flops(model, data)

    def learner(self, model: Model, data: Corpus, runtime: Runtime, training: Any) -> Learner:
        return _LOCAL.learner(model, data, runtime, training)
