"""Runs a checkout's pytest-benchmark suite, in an environment that is the same on every machine."""

import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import msgspec

from dcabench.meters.machine import processor_info, processor_name

_SETTLED = {
    **dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1"),
    "PYTHONHASHSEED": "0",
    # glibc otherwise moves both, and a benchmark's page faults depend on those that ran before it.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    "PYTEST_ADDOPTS": "",
}
# The same instructions, and so the same lanes and buffer sizes, with or without AVX-512.
_AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Result:
    yardstick: str
    time_ratio: float  # one pass over one run of the yardstick, in CPU time
    peak_bytes: int | None
    operations: float | None


@dataclass(frozen=True, slots=True)
class Outcome:
    results: dict[str, Result]  # of the benchmarks that ran to their end
    errors: str = ""  # pytest's report, if it failed


class _Benchmark(msgspec.Struct):
    param: str
    extra_info: dict[str, object]


class _Report(msgspec.Struct):
    benchmarks: list[_Benchmark]


def _pins() -> dict[str, str]:
    """The user's own values win, which lets one machine stand in for another."""
    able = {"avx2", "fma"} <= set(processor_info().get("flags", "").split())
    return {name: os.environ.get(name, value) for name, value in _AVX2.items()} if able else {}


def describe_platform() -> dict[str, str]:
    """All that recorded figures depend on, other than the code."""
    packages = {name: version(name) for name in ("torch", "numpy", "numba")}
    python = ".".join(platform.python_version_tuple()[:2])
    return {"cpu": processor_name(), "python": python, **packages, **_pins()}


def run_suite(root: Path, names: Collection[str] = (), flags: Sequence[str] = ()) -> Outcome:
    """Measure the code under `root`: the named benchmarks, or all."""
    paths = [str(root), str(root / "baselines"), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | _SETTLED | _pins() | {"PYTHONPATH": os.pathsep.join(paths)}
    tests = [f"test_methods.py::test_method[{name}]" for name in names]
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.json")
        command = [sys.executable, "-m", "pytest", "-p", "pytest_benchmark.plugin", "-q"]
        command += ["--tb=short", "--benchmark-quiet", f"--benchmark-json={report}", *flags, *tests]
        done = subprocess.run(
            command, cwd=root / "bench", env=environment, capture_output=True, text=True
        )
        text = report.read_bytes() if report.exists() else b""
    ran = msgspec.json.decode(text, type=_Report).benchmarks if text else []
    results = {one.param: msgspec.convert(one.extra_info, Result) for one in ran if one.extra_info}
    failure = f"{done.stdout}{done.stderr}pytest exited with {done.returncode}"
    return Outcome(results, failure if done.returncode else "")
