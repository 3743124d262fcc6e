"""`command`, against real processes."""

import json
import os
import select
import signal
import subprocess
import sys
import time
from functools import partial

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcabench.core import stages
from dcabench.core.errors import UsageError, WrongAnswerError
from dcabench.linking.data.text import Candidate, Mention, TextDocument
from dcabench_baselines.external import Command
from dcabench_baselines.external.base import LinkerError

linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands daemons to a keeper")


@pytest.fixture(scope="module")
def script(python):
    return partial(python, "tests/external/scripted_program.py")


@pytest.fixture
def start(load, script):
    return lambda *words, **values: load(Command, run=script(*words), **values)


def survivors(processes, seconds):
    def runs(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + seconds
    while (left := list(filter(runs, processes))) and time.monotonic() < deadline:
        time.sleep(0.02)
    return left


def test_what_the_program_is_given(start, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", "/dcabench/site-packages")
    monkeypatch.setenv("KEPT", "yes")
    mention = Mention(2, 6, "Köln", (Candidate("Q365", "Cologne", 0.5),))
    linker = start("two words", "$HOME;*", threads=3)
    seen = json.loads(linker.link(TextDocument("echo", "😀\nKöln", (mention,)))[0])
    candidates = [{"id": "Q365", "title": "Cologne", "prior": 0.5}]
    mentions = [{"start": 2, "end": 6, "text": "Köln", "candidates": candidates, "type": "UNK"}]
    assert seen["document"] == {
        "id": "echo",
        "text": "😀\nKöln",
        "mentions": mentions,
        "tokens": None,
    }
    assert seen["argv"] == ["two words", "$HOME;*"]
    assert seen["env"]["OMP_NUM_THREADS"] == seen["env"]["RAYON_NUM_THREADS"] == "3"
    assert seen["env"]["KEPT"] == "yes"
    assert "PYTHONPATH" not in seen["env"]


def test_any_text_arrives_whole(start, document):
    linker = start()

    @settings(max_examples=50)
    @given(st.text(min_size=1))
    def check(text):
        assert linker.link(document(text=text, spans=[(0, len(text))])) == [text]

    check()


def test_huge_documents_and_a_chatty_stderr_do_not_deadlock(start, document):
    text = "é" * (3 << 20)
    linker = start("chatter")
    assert linker.link(document("chatter", text, [(0, len(text))])) == [text]
    assert linker.link(document()) == ["Paris"]


def test_loading_is_over_before_the_first_call_and_waiting_is_the_linkers(start, document):
    before = time.monotonic()
    linker = start("slow")
    assert time.monotonic() - before > 0.3
    with stages.recording() as seconds:
        linker.link(document("slow"))
    assert list(seconds) == ["adapter", "linker"]
    assert seconds["linker"] > 0.25


@pytest.mark.parametrize(
    "line",
    ['\xef\xbb\xbf{"entities": ["a"]}\r\n', '\n\n{"entities": ["a"], "scores": [1]}\n\n'],
)
def test_harmless_variants_of_an_answer(start, document, line):
    linker = start()
    assert [linker.link(document("say", line)) for _ in range(2)] == [["a"], ["a"]]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("Loading...\n", "'Loading...' to document say: JSON is malformed.*logs on stderr"),
        ('["a"]\n', "Expected `object`"),
        ('{"error": "no model"}\n', "no model.*missing required field `entities`"),
        ('{"entities": [7]}\n', "got `int`"),
        ('{"entities": ["\xff"]}\n', "(?i)utf-8"),
        ('{"entities": []}\n', "document say: 0 entities for the 1 mentions"),
        ('{"entities": ["a"]}\n' * 2, "trailing characters"),
    ],
)
def test_a_bad_answer_is_quoted(start, document, line, cause):
    with pytest.raises(WrongAnswerError, match=cause):
        start().link(document("say", line))


def test_an_extra_line_is_not_taken_for_the_next_answer(start, document):
    def two_documents():
        linker.link(document("late"))
        select.select([linker._stdout], [], [], 60)
        linker.link(document())

    linker = start()
    with pytest.raises(WrongAnswerError, match="again"):
        two_documents()


@pytest.mark.parametrize(
    ("act", "kind", "cause"),
    [
        ("hang", LinkerError, "document hang within timeout=0.5 s.*stderr ends: thinking$"),
        ("drip", LinkerError, "document drip within timeout=0.5 s"),
        ("blank", LinkerError, "document blank within timeout=0.5 s"),
        ("crash", LinkerError, "exited with code 3 before.*stderr ends: .*the model is on fire$"),
        ("kill", LinkerError, r"died of signal 9"),
        ("quit", LinkerError, "exited with code 0"),
        ("flood", WrongAnswerError, "over 64 MiB"),
    ],
)
def test_a_failure_gives_its_cause_and_stops_the_program(
    start, document, new_processes, act, kind, cause
):
    linker = start(timeout=0.5 if "timeout" in cause else 60)
    with pytest.raises(kind, match=cause) as raised:
        linker.link(document(act))
    assert len(str(raised.value).splitlines()) == 1
    assert len(str(raised.value)) < 1000
    assert not new_processes()
    with pytest.raises(LinkerError, match="earlier failure"):
        linker.link(document())


@pytest.mark.parametrize(
    ("act", "cause"),
    [
        ("hang", "start-up within start_timeout=0.5 s"),
        ("crash", "code 3 before it answered the empty document.*on fire"),
        ("banner", "Loading the model.*logs on stderr"),
    ],
)
def test_a_failure_to_start(start, new_processes, act, cause):
    with pytest.raises((LinkerError, WrongAnswerError), match=cause):
        start(act, start_timeout=0.5 if act == "hang" else 60)
    assert not new_processes()


def test_an_interrupted_call_is_not_answered_in_the_next(start, document, monkeypatch):
    linker = start()
    with monkeypatch.context() as patch:
        patch.setattr(linker, "_read", lambda _: signal.default_int_handler(signal.SIGINT, None))
        with pytest.raises(KeyboardInterrupt):
            linker.link(document())
    with pytest.raises(LinkerError, match="interrupt"):
        linker.link(document())


def test_a_file_that_is_no_program(load, tmp_path):
    (tmp_path / "notes").write_text("no first line says how to run this")
    (tmp_path / "notes").chmod(0o755)
    with pytest.raises(LinkerError, match=r"code 127.*cannot be run: Exec format error"):
        load(Command, run=str(tmp_path / "notes"))


def test_arguments_that_the_program_repeats_are_withheld(start):
    with pytest.raises(LinkerError, match="on fire") as raised:
        start("crash", "--token", "hunter2", "--api-key=sesame", "https://ann:swordfish@localhost/")
    assert not any(word in str(raised.value) for word in ("hunter2", "sesame", "swordfish"))


@pytest.mark.parametrize(
    ("run", "cause"),
    [
        ("", "needs a program"),
        ("  ", "is empty"),
        ("cat 'hunter2", "no closing quotation"),
        ("/home/hunter2/absent --flag", "'absent' is not found"),
        ("TOKEN=hunter2 cat", "start it with env TOKEN="),
        ("cat hunter2 | cat", "no shell"),
    ],
)
def test_bad_settings(load, run, cause):
    with pytest.raises(UsageError, match=cause) as raised:
        load(Command, run=run)
    assert "hunter2" not in str(raised.value)


def test_work_outside_the_process_tree_is_unmetered(load, start, script, tmp_path):
    client = tmp_path / "docker"
    client.write_text(f"#!/bin/sh\nexec {script()}\n")
    client.chmod(0o755)
    assert "docker" in load(Command, run=f"{client} run -i linker").unmetered
    assert start(metered=False).unmetered
    assert not start().unmetered


@linux
@pytest.mark.parametrize("kind", ["descendants", "stubborn"])
def test_dropping_the_linker_stops_every_descendant(start, new_processes, kind):
    linker = start(kind)
    processes = new_processes()
    assert len(processes) == 4  # the keeper, the program, its child and its daemon
    del linker
    assert not survivors(processes, 0)


def test_a_fork_that_ends_leaves_the_program_running(start, document):
    linker = start()
    if (child := os.fork()) == 0:
        del linker
        os._exit(0)
    os.waitpid(child, 0)
    assert linker.link(document()) == ["Paris"]


OWNER = """
import os, sys
from dcabench_baselines.external.program import Program
program = Program(sys.argv[1], 1, piped=True)
program.process.stdin.write(b'{"id": "", "mentions": []}\\n')
program.process.stdout.readline()
program.process.stdin.write(b'{"id": "hang", "mentions": []}\\n')
print(flush=True)
exec(input())
"""


@linux
@pytest.mark.parametrize("ending", ["sys.exit()", "os._exit(0)", "os.killpg(0, 9)"])
def test_nothing_outlives_the_owner(script, ending):
    words = [sys.executable, "-c", OWNER, script("descendants")]
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen(words, **pipes, text=True, start_new_session=True) as owner:
        owner.stdout.readline()
        processes = psutil.Process(owner.pid).children(recursive=True)
        assert len(processes) == 4
        owner.communicate(ending)
    assert not survivors(processes, 5)


@linux
def test_the_program_dies_with_its_keeper(start, document, new_processes):
    linker = start()
    processes = new_processes()
    next(one for one in processes if one.ppid() == os.getpid()).send_signal(signal.SIGKILL)
    assert not survivors(processes, 5)
    with pytest.raises(LinkerError, match="signal 9"):
        linker.link(document())
