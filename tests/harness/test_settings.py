"""Settings arrive as typed, and their private parts are never stored."""

import enum
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcabench.core.assignments import parse_assignments, separate, several_values
from dcabench.core.errors import UsageError
from dcabench.core.privacy import public_text, without_folders
from dcabench.core.settings import (
    make_settings,
    setting_types,
    stored_settings,
    without_private_settings,
)


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


@dataclass(frozen=True)
class Many:
    hops: int = 2
    limit: int | None = 1
    mode: Literal["hard", "soft"] = "hard"
    fast: bool = False
    colour: Colour = Colour.RED
    hidden: tuple[int, ...] = (64, 64)
    folder: Path = Path("Models")
    cache: Path | None = None
    model: str = "org/Model"
    run: str = ""
    argv: tuple[str, ...] = ()
    url: str = "http://127.0.0.1/Link?lang=en,de"
    api_key: str = ""
    headers: dict[str, str] = field(default_factory=dict)


TYPES = setting_types(Many)


def typed(line):
    return separate(parse_assignments(shlex.split(line)), TYPES)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("hops=0,1,2", {"hops": [0, 1, 2]}),
        ("HOPS = 0, 1 2 mode=Soft", {"hops": [0, 1, 2], "mode": ["soft"]}),
        ("'hops=1,2 model=X'", {"hops": [1, 2], "model": ["X"]}),
        ("'model=X, hops=1,'", {"model": ["X"], "hops": [1]}),
        ("limit=None,3,fast=TRUE", {"limit": [None, 3], "fast": [True]}),
        ("colour=BLUE", {"colour": [Colour.BLUE]}),
        ("model=org/A,org/B", {"model": ["org/A", "org/B"]}),
        ("run='prog --flag=a,b X' hops=1", {"run": ["prog --flag=a,b X"], "hops": [1]}),
        ("run='env A=b prog hops=1'", {"run": ["env A=b prog hops=1"]}),
        ("""run='["a 1", "a 2"]'""", {"run": ["a 1", "a 2"]}),
        ("url=http://127.0.0.1/Link?lang=en,de", {"url": ["http://127.0.0.1/Link?lang=en,de"]}),
        ("hidden=32,16", {"hidden": [(32, 16)]}),
        ("hidden=[32,16],[8]", {"hidden": [(32, 16), (8,)]}),
        ("folder='/My Models/A' cache=B", {"folder": [Path("/My Models/A")], "cache": [Path("B")]}),
    ],
)
def test_values_arrive_as_typed(line, expected):
    assert {k: several_values(k, v, TYPES[k]) for k, v in typed(line).items()} == expected


@pytest.mark.parametrize("line", ["hops", "hops=1 hops=2", "'hops=1 hops=2'", "hidden=a", "hops="])
def test_a_mistake_is_refused(line):
    with pytest.raises(UsageError):
        [several_values(k, v, TYPES[k]) for k, v in typed(line).items()]


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.integers(0, 999)), st.sampled_from(Colour), st.none() | st.integers(0, 9))
def test_stored_settings_read_back(hidden, colour, limit):
    chosen = Many(hidden=tuple(hidden), colour=colour, limit=limit, model="Org/other-v2")
    assert make_settings(Many, stored_settings(chosen)) == chosen


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("url", "https://me:hunter2@127.0.0.1/link"),
        ("url", "http://127.0.0.1/link?key=hunter2"),
        ("url", "http://127.0.0.1/link?to=me@hunter2.org"),
        ("url", "http://127.0.0.1/bot123hunter2/link"),
        ("run", "prog --token hunter2"),
        ("url", "http://127.0.0.1/v1/AbChunterEfGhr2/link"),
        ("run", "prog hunter2"),
        ("run", "TOKEN=hunter2 prog"),
        ("run", "/home/hunter2/bin/prog"),
        ("argv", '["prog", "--token", "hunter2"]'),
        ("model", "/home/hunter2/minilm"),
        ("model", "~/hunter2/minilm"),
        ("folder", "hunter2/minilm"),
        ("api_key", "hunter2"),
        ("headers", '{"X-Team": "hunter2"}'),
    ],
)
def test_private_values_are_withheld_yet_stay_distinct(name, value):
    one, other = (make_settings(Many, {name: value.replace("r2", n)}) for n in ("r2", "r3"))
    stored = stored_settings(one)
    assert "hunter" not in stored[name]
    assert stored[name] != stored_settings(other)[name]
    assert "hunter" not in without_private_settings(f"failed: {value}, {value.split()!r}", one)
    with pytest.raises(UsageError, match=f"--set {name}="):
        make_settings(Many, stored)
    assert make_settings(Many, stored | {name: value}) == one


@pytest.mark.parametrize(
    "name", ["secret_key", "openai_key", "api_keys", "apiToken", "pwd", "bearer"]
)
def test_a_secret_is_withheld_under_its_usual_names(name):
    assert "abc" not in public_text(name, "sk-abcXYZ")


def test_a_path_is_found_after_any_mark():
    said = "path:/home/ida/a.bin,/home/ida/b `/home/ida/c` at http://127.0.0.1/v1/link"
    assert without_folders(said) == "path:a.bin,b `c` at http://127.0.0.1/v1/link"
    assert without_folders("PATH=/home/ida/bin:~/my/tools") == "PATH=bin:tools"
