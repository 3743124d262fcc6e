"""The bi-encoder: one transformer pass over a document, against precomputed entity vectors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from dcabench.core.interfaces import Learner, Method, Tally
from dcabench.linking.api import Model, Runtime
from dcabench.linking.corpus import Corpus
from dcabench_baselines.independent import Local, LocalSettings

_LOCAL = Local()


@dataclass(frozen=True, slots=True, kw_only=True)
class BiEncoderSettings(LocalSettings):
    local_model: Literal["encoder"] = "encoder"


class BiEncoder(Method[Corpus]):
    """The method `local` with `local_model=encoder`.

    It is no `Linker`, since it cannot start from id arrays, and its weights suit any vectors.
    """

    role, title, colour = "not collective", "Bi-encoder", "#D55E00"
    task, settings, training, backends = (
        "linking",
        BiEncoderSettings,
        Local.training,
        Local.backends,
    )

    def input_kinds(self, settings: Any) -> tuple[str, ...]:
        return _LOCAL.input_kinds(settings)

    def inputs(self, model: Model, data: Corpus, runtime: Runtime) -> Sequence[Any]:
        return _LOCAL.inputs(model, data, runtime)

    def build(self, data: Corpus, settings: Any, seed: int) -> Model:
        return _LOCAL.build(data, settings, seed)

    def load(self, model: Model, data: Corpus, runtime: Runtime) -> Callable[[Any], object]:
        return _LOCAL.load(model, data, runtime)

    def review(self, model: Model, data: Corpus, runtime: Runtime, answers: Sequence[Any]) -> Tally:
        return _LOCAL.review(model, data, runtime, answers)

    def check_backend(self, model: Model, data: Corpus, runtime: Runtime) -> None:
        _LOCAL.check_backend(model, data, runtime)

    def flops(self, model: Model, data: Corpus) -> float | None:
        return _LOCAL.flops(model, data)

    def learner(self, model: Model, data: Corpus, runtime: Runtime, training: Any) -> Learner:
        return _LOCAL.learner(model, data, runtime, training)
