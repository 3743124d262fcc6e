"""Sweeps through a real Slurm of one node, which listens on loopback only."""

import getpass
import ipaddress
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from dcabench import sweep

SLURM = "--executor slurm"
CONFIG = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
AuthInfo=socket={home}/munge.socket
StateSaveLocation={home}
SlurmdSpoolDir={home}
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
KillWait=2
NodeName=only NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=1000
PartitionName=all Nodes=only Default=YES MaxTime=10 State=UP
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def on_loopback():
    """What makes a daemon listen on loopback: it binds to the address of its host's name."""
    rename = ["unshare", "--uts", "sh", "-c", 'hostname localhost && exec "$@"', "sh"]
    if subprocess.run([*rename, "true"], capture_output=True).returncode == 0:
        return rename
    if ipaddress.ip_address(socket.gethostbyname(socket.gethostname())).is_loopback:
        return []
    return pytest.skip("Slurm would listen beyond loopback, where this host's name points")


@pytest.fixture(scope="module")
def cluster():
    pytest.importorskip("submitit")
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
    if not all(
        shutil.which(name, path=path) for name in ("munged", "slurmctld", "slurmd", "sbatch")
    ):
        pytest.skip("needs Debian's slurmctld, slurmd, slurm-client and munge")
    prefix = on_loopback()
    with ExitStack() as stack:
        # A socket's path must be short.
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for name in [name for name in os.environ if name.startswith(("SLURM_", "SBATCH_"))]:
            patch.delenv(name)
        patch.setenv("SBATCH_JOB_NAME", "the-users-own")  # must not hide our jobs from us
        patch.setenv("SLURM_CONF", str(home / "slurm.conf"))
        ports = [free_port(), free_port()]
        (home / "slurm.conf").write_text(
            CONFIG.format(home=home, ports=ports, user=getpass.getuser())
        )
        (home / "key").touch(0o600)
        (home / "key").write_bytes(os.urandom(128))
        log = stack.enter_context((home / "log").open("w"))

        def start(name, *flags, ready):
            command = [*prefix, shutil.which(name, path=path), *flags]
            daemon = psutil.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            stack.callback(daemon.wait)
            stack.callback(daemon.kill)
            deadline = time.monotonic() + 60
            while not ready(daemon):
                assert daemon.poll() is None, (home / "log").read_text()
                assert time.monotonic() < deadline, (home / "log").read_text()
                time.sleep(0.1)
            assert all(ipaddress.ip_address(one.ip).is_loopback for one in listening(daemon))

        files = {
            "socket": "munge.socket",
            "key-file": "key",
            "pid-file": "pid",
            "seed-file": "seed",
        }
        flags = [f"--{flag}={home / name}" for flag, name in files.items()]
        start("munged", "-F", "--force", *flags, ready=lambda _: (home / "munge.socket").exists())
        start("slurmctld", "-D", ready=listening)
        start("slurmd", "-D", "-N", "only", ready=lambda _: ask("sinfo", "-h", "-o%T") == ["idle"])
        yield
        ask("scancel", f"--user={getpass.getuser()}")
        deadline = time.monotonic() + 30
        while ask("squeue", "-h") and time.monotonic() < deadline:
            time.sleep(0.1)


def listening(daemon):
    sockets = psutil.Process(daemon.pid).net_connections()
    return [one.laddr for one in sockets if one.status == psutil.CONN_LISTEN]


def ask(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.split()


def job_process(worker):
    return next(one for one in worker.parents() if "submitit.core._submit" in one.cmdline())


@pytest.mark.slow
def test_slurm_gives_the_rows_of_a_local_sweep_despite_ctrl_c_and_a_dead_job(
    cluster, sweeps, undisturbed
):
    process, worker = sweeps.start_paused(SLURM)
    finished = sweeps.records()
    assert len(finished) == 1
    assert process not in worker.parents()
    # Array tasks, each with the whole node to itself.
    assert sorted(ask("squeue", "-h", "-r", "-o%K,%T,%h")) == ["1,RUNNING,NO", "2,PENDING,NO"]
    os.killpg(process.pid, signal.SIGINT)
    assert sweeps.finish(process).returncode == 130
    assert not ask("squeue", "-h")
    sweeps.wait_until_dead([worker])

    process, worker = sweeps.start_paused(SLURM)
    job_process(worker).kill()
    assert sweeps.finish(process).returncode == 1
    assert sweeps.rows().status.tolist() == ["ok", "error", "ok"]
    assert "Slurm job ended as FAILED" in sweeps.rows().detail[1]

    done = sweeps.resume(SLURM)
    assert done.returncode == 0, done.stderr
    assert sweeps.fixed_rows() == undisturbed.fixed_rows()
    assert sweeps.filled_columns() == undisturbed.filled_columns()
    assert finished.items() < sweeps.records().items()
    assert {path.name for path in sweeps.out.iterdir()} <= {"run.json", "points", ".lock"}


@pytest.mark.slow
def test_a_node_of_another_kind_is_left_out(cluster, sweeps):
    process, _ = sweeps.start_paused(SLURM)
    manifest = json.loads((sweeps.out / "run.json").read_text())
    manifest["machine"]["cpu"] = "Abacus"
    (sweeps.out / "run.json").write_text(json.dumps(manifest))
    sweeps.flag.unlink()
    done = sweeps.finish(process)
    assert "Leaving out node only, which differs in CPU: Abacus against" in done.stderr
    assert done.returncode == 2
    assert "Slurm refused" in done.stderr  # no other node is left
    assert sweeps.rows().candidates.tolist() == [2, 3]


@pytest.mark.slow
def test_the_jobs_of_a_killed_sweep_give_way_to_the_next(cluster, sweeps, undisturbed):
    process, worker = sweeps.start_paused(SLURM)
    process.kill()
    sweeps.finish(process)
    process, successor = sweeps.start_paused()
    assert successor != worker
    assert not ask("squeue", "-h")
    sweeps.flag.unlink()
    assert sweeps.finish(process).returncode == 0
    assert sweeps.fixed_rows() == undisturbed.fixed_rows()


def test_without_slurm_one_line_says_so(monkeypatch, tmp_path, capsys):
    pytest.importorskip("submitit")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert sweep.main(["--executor", "slurm", "--out", str(tmp_path / "run")]) == 2
    assert "sbatch is not on the PATH" in capsys.readouterr().err


@pytest.mark.slow
def test_a_refusal_by_slurm_is_passed_on(cluster, monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("SBATCH_PARTITION", "elsewhere")
    assert sweep.main(["--executor", "slurm", "--out", str(tmp_path / "run")]) == 2
    assert "invalid partition specified: elsewhere" in capsys.readouterr().err.splitlines()[-1]
    assert not (tmp_path / "run").exists()
