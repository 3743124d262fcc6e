"""A description of this machine that is safe to publish."""

import importlib.util
import platform
import runpy
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import psutil
import pyperf

from dcabench.core.records import Machine

CPUINFO = Path("/proc/cpuinfo")
PACKAGES = ("dcabench", "torch", "numpy", "numba")
GPU_PACKAGES = ("triton",)

# Chosen one by one, because pyperf also collects the host name, the interpreter's path and build
# flags full of paths, and a later version may collect more.
METADATA_KEYS = (
    "aslr",
    "cpu_affinity",
    "cpu_config",
    "cpu_count",
    "cpu_freq",
    "cpu_machine",
    "cpu_model_name",
    "cpu_quota",
    "cpu_temp",
    "load_avg_1min",
    "perf_version",
    "platform",
    "python_compiler",
    "python_implementation",
    "python_version",
    "runnable_threads",
    "timer",
)


def processor_info() -> dict[str, str]:
    """What Linux says of the first processor; nothing elsewhere."""
    return next(_processors(), {})


def _processors() -> Iterator[dict[str, str]]:
    for block in CPUINFO.read_text().split("\n\n") if CPUINFO.exists() else []:
        pairs = (line.partition(":") for line in block.splitlines())
        yield {key.strip(): value.strip() for key, _, value in pairs}


def processor_name() -> str:
    """The CPU's name, with its generation: virtual machines give one name to many speeds."""
    info = processor_info()
    name = info.get("model name") or platform.processor() or platform.machine()
    if "cpu family" in info and "model" in info:
        return f"{name} (family {info['cpu family']}, model {info['model']})"
    if cores := _arm_cores():
        return f"{name} ({', '.join(cores)})"
    return name


def _arm_cores() -> list[str]:
    """Describe each kind of ARM core. Linux names no ARM chip, and one may mix fast and slow."""
    keys = ("implementer", "part", "variant")
    kinds = {
        " ".join(f"{key} {core.get(f'CPU {key}')}" for key in keys)
        for core in _processors()
        if "CPU part" in core
    }
    return sorted(kinds)


def describe_machine(gpu: str | None) -> Machine:
    """Describe this machine. The caller gives the GPU's name, so that this needs no torch."""
    collected = pyperf.Run([1.0], collect_metadata=True).get_metadata()  # its public way in
    versions = {"python": platform.python_version()}
    for package in PACKAGES + (GPU_PACKAGES if gpu else ()):
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    if gpu:
        from dcabench.meters.nvml import driver_version

        found = {"cuda": _cuda_version(), "nvidia_driver": driver_version()}
        versions |= {name: value for name, value in found.items() if value}
    return Machine(
        cpu=processor_name(),
        cores=collected.get("cpu_count", 1),
        memory_bytes=psutil.virtual_memory().total,
        gpu=gpu,
        versions=versions,
        metadata={key: collected[key] for key in METADATA_KEYS if key in collected},
    )


def _cuda_version() -> str | None:
    """The CUDA release that torch was built with: `torch.version.cuda`, without importing torch."""
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        return None
    cuda: str | None = runpy.run_path(str(Path(spec.origin).with_name("version.py")))["cuda"]
    return cuda
