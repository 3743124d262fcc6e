import os
import platform
import socket
import subprocess
import sys
from importlib.metadata import version

from dcabench.meters.machine import describe_machine


def test_the_description_is_filled_in():
    machine = describe_machine("Some GPU")
    assert (machine.gpu, machine.cores) == ("Some GPU", os.cpu_count())
    assert machine.cpu
    assert machine.memory_bytes > 2**28
    assert machine.versions["python"] == platform.python_version()
    assert machine.versions["torch"] == version("torch")
    assert machine.metadata["perf_version"] == version("pyperf")


def test_a_gpus_software_is_recorded(driver, monkeypatch, tmp_path):
    monkeypatch.delitem(sys.modules, "torch")
    for name, text in {"torch/__init__.py": "1 / 0", "torch/version.py": "cuda = '13.0'"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "triton-3.6.0.dist-info").mkdir()
    (tmp_path / "triton-3.6.0.dist-info/METADATA").write_text("Name: triton\nVersion: 3.6.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    added = describe_machine("Some GPU").versions.items() - describe_machine(None).versions.items()
    assert dict(added) == {"nvidia_driver": "580.1.2", "cuda": "13.0", "triton": "3.6.0"}
    driver.fail("nvmlInit")
    assert "nvidia_driver" not in describe_machine("Some GPU").versions
    assert driver.sessions == 0


def test_generations_that_share_a_name_differ(monkeypatch):
    def named(family):
        info = {"model name": "AMD EPYC", "cpu family": family, "model": "1"}
        monkeypatch.setattr("dcabench.meters.machine.processor_info", lambda: info)
        return describe_machine(None).cpu

    assert named("25") == "AMD EPYC (family 25, model 1)"
    assert named("26") != named("25")


def test_the_description_holds_no_name_or_path(monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "private-host")
    monkeypatch.setattr(sys, "executable", "/home/private-user/python")
    machine = describe_machine(None)
    assert "private" not in repr(machine)
    assert "/" not in repr([machine.versions, *machine.metadata.values()]).replace(machine.cpu, "")


def test_on_the_cpu_no_meter_imports_torch_or_nvml():
    code = """
import sys
from dcabench.meters import device, energy, machine, memory
device.synchronizer("cpu")()
energy.measure_energy(list, "cpu", quick=True)
machine.describe_machine(None)
memory.measure_memory(list, list, "cpu")
print(sorted({"torch", "pynvml"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
