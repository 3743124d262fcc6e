"""Machines unlike ours: their GPUs, processors, Pythons, schedulers and pipes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from dcabench import UsageError, train_method
from dcabench.measure import slurm
from dcabench.meters import machine
from dcabench.meters.device import find_device

ROOT = Path(__file__).parents[1]


def test_a_gpu_that_is_listed_but_unusable_is_left_with_the_reason(monkeypatch, capsys):
    def refuse(*_, **__):
        raise RuntimeError("The NVIDIA driver on your system is too old\nUpdate it")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", refuse)
    assert find_device("auto") == ("cpu", None)
    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith("cannot use cuda:0: The NVIDIA driver on your system is too old")
    with pytest.raises(UsageError, match=r"cannot use cuda:0 .*too old.*--device cpu"):
        find_device("cuda")
    with pytest.raises(UsageError, match=r"no device 'cuda:1'.*auto, cpu, cuda:0$"):
        find_device("cuda:1")


def test_training_on_the_cpu_asks_for_no_cuda_stream(monkeypatch, tmp_path):
    asked = []
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "current_stream", lambda *_: asked.append(1))
    for method in ("local", "pairwise"):
        settings = {"epochs": 1, "checks_per_epoch": 1}
        train_method(method=method, out=tmp_path / method, documents=2, settings=settings)
    assert asked == []


@pytest.mark.parametrize(("rate", "warned"), [(1000, True), (0.002, False)])
def test_a_training_that_diverges_says_so(tmp_path, capsys, rate, warned):
    settings = {"rate": rate, "epochs": 1, "checks_per_epoch": 1}
    train_method(method="local", out=tmp_path, documents=8, settings=settings, progress=False)
    assert ("warning: training diverged" in capsys.readouterr().err) == warned


def test_arm_chips_are_told_apart_by_their_cores(monkeypatch, tmp_path):
    def named(*parts):
        core = "processor\t: 0\nCPU implementer\t: 0x41\nCPU variant\t: 0x1\nCPU part\t: {}\n\n"
        (tmp_path / "cpuinfo").write_text("".join(map(core.format, parts)))
        return machine.processor_name()

    monkeypatch.setattr(machine, "CPUINFO", tmp_path / "cpuinfo")
    assert named("0xd0c", "0xd0c").endswith(" (implementer 0x41 part 0xd0c variant 0x1)")
    assert len({named("0xd0c"), named("0xd40"), named("0xd0c", "0xd40")}) == 3


@pytest.mark.parametrize(
    ("name", "value", "gpus"),
    [("SBATCH_GRES", "gpu:a100:1", None), ("SBATCH_GPUS", "1", None), ("SBATCH_GRES", "nic:1", 2)],
)
def test_a_users_own_request_for_gpus_replaces_ours(monkeypatch, name, value, gpus):
    monkeypatch.setenv(name, value)
    assert slurm._gpus_to_request("cuda:1") == gpus


@pytest.mark.parametrize("code", [0, 1])
def test_a_closed_pipe_leaves_the_exit_code_alone(code):
    script = (
        "from dcabench.cli import Parser\n"
        f"raise SystemExit(Parser('x', '').run(lambda _: print('line\\n' * 10**5) or {code}, []))"
    )
    command = [
        "bash",
        "-c",
        '"$0" -c "$1" | head -1; exit ${PIPESTATUS[0]}',
        sys.executable,
        script,
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (code, "line\n", "")


class TestRun:
    """`./run` with made-up interpreters, which install nothing."""

    PYTHON = """#!/bin/sh
case "$1 $2" in
"-c "*) echo {version}; exit {unsuitable} ;;
"-m venv") rm -rf "$4"; mkdir -p "$4/bin"; cp "$0" "$4/bin/python"; cp "$0" "$4/bin/pip" ;;
"-m pip") ;;
*) echo ran {version} ;;
esac
"""

    @pytest.fixture
    def run(self, tmp_path):
        (tmp_path / "bin").mkdir()
        for tool in ("bash", "dirname", "cmp", "cp", "rm", "mkdir"):
            (tmp_path / "bin" / tool).symlink_to(shutil.which(tool))
        for name in ("run", "pyproject.toml"):
            shutil.copy(ROOT / name, tmp_path)

        def run(interpreters, **environment):
            for name, minor in interpreters.items():
                (file := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
                file.write_text(self.PYTHON.format(version=minor, unsuitable=int(minor < 11)))
                file.chmod(0o755)
            environment["PATH"] = os.fspath(tmp_path / "bin")
            done = subprocess.run([tmp_path / "run", "x"], env=environment, capture_output=True)
            return (done.stdout or done.stderr).decode().strip()

        return run

    def test_it_says_what_to_install_and_then_finds_it(self, run):
        assert "found no Python 3.11 to 3.14; install one" in run({"bin/python3": 9})
        assert run({"bin/python3.12": 12}) == "ran 12"

    def test_it_replaces_an_unsuitable_environment_and_obeys_python(self, run):
        assert run({".venv/bin/python": 10, ".venv/bin/pip": 10, "bin/python3": 11}) == "ran 11"
        assert run({"bin/mine": 13}, PYTHON="mine") == "ran 13"
        assert "PYTHON=old is not Python 3.11" in run({"bin/old": 9}, PYTHON="old")
        assert run({}) == "ran 13"
