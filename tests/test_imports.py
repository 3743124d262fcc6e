"""Each process imports only what its job needs."""

import subprocess
import sys

from dcabench.linking import api

HEAVY = {"torch", "numba", "scipy", "sklearn", "pandas", "matplotlib"}


def imported(code):
    """Our modules, and the heavy libraries, that a new interpreter has after running `code`."""
    script = f"import sys\n{code}\nprint(*sys.modules, file=sys.stderr)"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    names = set(done.stderr.split())
    return {name for name in names if name.startswith("dcabench")}, names & (HEAVY | {"numpy"})


def having(modules, *parts):
    return {name for name in modules if set(name.split(".")) & set(parts)}


def test_a_text_plug_in_imports_few_modules():
    ours, libraries = imported("from dcabench import TextLinker")
    assert len(ours) <= 38
    assert libraries == {"numpy"}
    assert not having(ours, "nn", "measure", "formats", "workloads")


def test_a_worker_imports_no_planning_reader_or_encoder():
    ours, libraries = imported(
        "from dcabench import Linker, TextLinker\n"
        "import dcabench.linking.task, dcabench.measure.timing.timed_point, dcabench.measure.memory"
    )
    assert len(ours) <= 78
    assert libraries == {"numpy"}
    assert not having(
        ours, "encoder", "formats", "workloads", "series", "options", "engine", "pool"
    )


def test_no_command_imports_a_heavy_library_for_its_help():
    _, libraries = imported(
        "from contextlib import suppress\n"
        "from dcabench.__main__ import _COMMANDS, main\n"
        "for command in _COMMANDS:\n"
        "    with suppress(SystemExit): main([command, '--help'])"
    )
    assert not libraries & HEAVY


def test_every_name_for_plug_ins_is_found():
    assert len({id(getattr(api, name)) for name in api.__all__}) == len(api.__all__)
