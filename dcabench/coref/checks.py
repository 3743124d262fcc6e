"""`verify --task coref`: a worked example, and the backends against each other."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from dcabench.core.errors import WrongAnswerError
from dcabench.core.interfaces import REFERENCE, CheckResult, Method, Runtime, Selection
from dcabench.core.settings import make_settings, setting_names
from dcabench.coref.data.synthetic import Synthetic
from dcabench.coref.models.methods import Decentralized

# Three mentions and one property of two values. Rows list NEW, then antecedents, nearest first.
EXAMPLE_ANTECEDENTS = np.array([[-1, -2, -2], [-1, 0, -2], [-1, 1, 0]])
EXAMPLE_WEIGHTS = np.array([[1, 0, 0], [1, 1, 0], [1, 3, 2]], np.float32)  # exp s
EXAMPLE_PHI = np.array([[[0.9, 0.1, 0.8], [0.1, 0.9, 0.2]]], np.float32)  # [m, k, n]
# By rounds: the beliefs in 2 -> 1, 3 -> 2 and 3 -> 1.
EXAMPLE_BELIEFS = {1: (0.152542, 0.239264, 0.453988), 5: (0.180120, 0.249208, 0.421506)}

_GENERATED: dict[str, tuple[int, int, dict[str, object]]] = {  # mentions, candidates, settings
    "one mention": (1, 20, {}),
    "default settings": (150, 20, {}),
    "narrow window": (150, 3, {"window": 4, "same_head": 2, "gamma": 1, "properties": 2}),
    "unpruned": (40, 40, {"gamma": 1000}),
    "oracle properties": (100, 8, {"evidence": "oracle"}),
    "damped": (60, 8, {"evidence": "oracle", "values": 9, "rounds": 12, "damped": True}),
}


def verify(methods: Mapping[str, Method[Any]], only: str | None, device: str) -> list[CheckResult]:
    verdicts = []
    for name, method in methods.items():
        for backend, target in method.backends.items():
            if only not in (None, backend):
                continue
            for case, check in _checks(method, Runtime(backend=backend, device=device)):
                status, detail = "pass", ""
                if device.partition(":")[0] not in target.devices:
                    status, detail = "skip", f"does not run on {device}"
                else:
                    try:
                        check()
                    except WrongAnswerError as error:
                        status, detail = "fail", str(error)
                verdicts.append(
                    CheckResult(
                        case=case, method=name, backend=backend, status=status, detail=detail
                    )
                )
    return verdicts


def _checks(method: Method[Any], runtime: Runtime) -> Iterator[tuple[str, Callable[[], None]]]:
    if isinstance(method, Decentralized):
        yield "worked example", partial(_worked_example, method, runtime)
    if (runtime.backend, runtime.device) != (REFERENCE, "cpu"):  # that one is the judge
        for case, recipe in _GENERATED.items():
            yield case, partial(_generated, method, runtime, *recipe)


def _generated(
    method: Method[Any], runtime: Runtime, mentions: int, candidates: int, values: dict[str, object]
) -> None:
    data = Synthetic().load(Selection(mentions=mentions, candidates=candidates, documents=1))
    values = {"vocabulary": 64, "least_count": 2, **values}
    known = {key: values[key] for key in setting_names(method.settings) if key in values}
    model = method.build(data, make_settings(method.settings, known), 0)
    method.check_backend(model, data, runtime)


def _worked_example(method: Method[Any], runtime: Runtime) -> None:
    kind = method.backends[runtime.backend].resolve(runtime.device)
    with np.errstate(divide="ignore"):
        scores = np.log(EXAMPLE_WEIGHTS)
    for rounds, expected in EXAMPLE_BELIEFS.items():
        beliefs = kind.marginals(scores, EXAMPLE_ANTECEDENTS, EXAMPLE_PHI, rounds, runtime.device)
        found = beliefs[EXAMPLE_ANTECEDENTS >= 0]
        if not np.allclose(found, expected, rtol=0, atol=2e-6):
            raise WrongAnswerError(f"after {rounds} rounds the beliefs are {found}, not {expected}")
