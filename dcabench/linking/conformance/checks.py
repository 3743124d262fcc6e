"""The checks behind `verify`."""

import io
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from dcabench.core.errors import InputError, WrongAnswerError
from dcabench.core.files import write_atomically
from dcabench.core.interfaces import REFERENCE, CheckResult, Method, Runtime
from dcabench.linking.backend import Prediction, check_prediction, realised
from dcabench.linking.conformance.case import BUNDLED, Case
from dcabench.linking.conformance.generated import SHAPES, random_corpus
from dcabench.linking.linker import Linker

_ABSOLUTE, _RELATIVE = 1e-4, 1e-5
_TERMS = ("local_scores", "features", "beliefs", "scores")  # in the order they are computed


def verify(
    methods: Mapping[str, Method[Any]],
    paths: Sequence[Path],
    backend: str | None,
    device: str,
    dump: Path | None,
) -> list[CheckResult]:
    linkers = {name: method for name, method in methods.items() if isinstance(method, Linker)}
    cases = [Case.read(path) for path in paths or sorted(BUNDLED.glob("*.npz"))]
    if dump is not None:
        _check_dump(dump, cases)
    verdicts = []
    for case in cases:
        model = case.settings["model"]
        able = {name: one for name, one in linkers.items() if one.conformance_model == model}
        if reason := _unsupported(case, bool(able)):
            verdicts.append(
                CheckResult(case=case.name, method="", backend="", status="skip", detail=reason)
            )
            continue
        for name, runtime in _runtimes(able, backend, device):
            check = partial(_run_case, case, able[name], runtime, dump)
            verdicts.append(_verdict(case.name, name, runtime, check))
    if not paths:
        for name, runtime in _runtimes(linkers, backend, device):
            if REFERENCE in linkers[name].backends and runtime != Runtime(backend=REFERENCE):
                for shape, counts in SHAPES.items():
                    check = partial(_run_generated, counts, linkers[name], runtime)
                    verdicts.append(_verdict(f"generated_{shape}", name, runtime, check))
    return verdicts


def _check_dump(dump: Path, cases: Sequence[Case]) -> None:
    sources: dict[str, Path] = {}
    for case in cases:
        source = case.path.resolve()
        if (dump / f"{case.name}.npz").resolve() == source:
            raise InputError(case.path, "--dump would overwrite this case; valid: another folder")
        if (file := dump / f"{case.name}.npz").exists() and not _is_dump(file):
            raise InputError(file, "--dump did not write this file; valid: another folder")
        if sources.setdefault(case.name, source) != source:
            raise InputError(case.path, "two cases have this name, and --dump keeps one per name")


def _is_dump(file: Path) -> bool:
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(file) as archive:
        return archive.namelist() == ["scores.npy", "choices.npy"]
    return False


def _unsupported(case: Case, has_method: bool) -> str | None:
    settings = case.settings
    if settings.get("padding") in ("presence", "width"):
        return "it records side effects of padding, which never changes a score here"
    if not has_method:
        return f"no installed method implements {settings['model']!r}"
    return None


def _runtimes(
    linkers: Mapping[str, Linker], only: str | None, device: str
) -> Iterator[tuple[str, Runtime]]:
    for name, linker in linkers.items():
        for backend, implementation in linker.backends.items():
            if only in (None, backend) and device.partition(":")[0] in implementation.devices:
                yield name, Runtime(backend=backend, device=device)


def _verdict(case: str, method: str, runtime: Runtime, check: Callable[[], bool]) -> CheckResult:
    try:
        status, detail = "pass" if check() else "ran", ""
    except (InputError, OSError):
        raise
    except Exception as error:  # one broken backend must not hide the others' results
        status, detail = "fail", str(error) if isinstance(error, WrongAnswerError) else repr(error)
    return CheckResult(
        case=case, method=method, backend=runtime.backend, status=status, detail=detail
    )


def _run_generated(counts: Sequence[int], linker: Linker, runtime: Runtime) -> bool:
    data = random_corpus(counts)
    model, (document,) = linker.build(data, linker.settings(), 0), data.documents
    (prediction,) = linker.backend(model, data, runtime)([document.without_gold()])
    check_prediction(realised(prediction), document)
    linker.check_backend(model, data, runtime)
    return True


def _run_case(case: Case, linker: Linker, runtime: Runtime, dump: Path | None) -> bool:
    """Check a backend against a case, and return whether the case had any expected values."""
    data = case.corpus()
    backend = linker.backend(case.model(linker), data, runtime)
    if case.settings.get("mode", "infer") == "infer":
        prediction = backend.link(data.documents[0])
    else:
        from dcabench.linking.conformance.episodes import run_episode  # imports torch

        prediction = run_episode(case, backend, data.documents[0])
    if dump is not None:
        _dump(dump / f"{case.name}.npz", case, prediction)
    produced = {**prediction.terms, "scores": prediction.scores}
    terms = [term for term in _TERMS if f"expected_{term}" in case.arrays and term in produced]
    for term in terms:
        shape = (*case.mask.shape, *produced[term].shape[1:])
        expected = case.array(f"expected_{term}", "f", shape)[case.mask]
        error = np.abs(produced[term] - expected)
        if not (error <= _ABSOLUTE + _RELATIVE * np.abs(expected)).all():
            raise WrongAnswerError(f"{term} differ by up to {error.max():.3g}")
    if "expected_choices" not in case.arrays:
        return bool(terms)
    wrong = prediction.choices != case.array("expected_choices", "iu", (len(case.mask),))
    if wrong.any():
        raise WrongAnswerError(f"{wrong.sum()} of {len(wrong)} choices differ")
    return True


def _dump(path: Path, case: Case, prediction: Prediction) -> None:
    scores = np.full(case.mask.shape, np.nan, np.float32)  # [n, c]
    scores[case.mask] = prediction.scores
    content = io.BytesIO()
    np.savez(content, scores=scores, choices=prediction.choices)
    write_atomically(path, content.getvalue())
