"""Settings arrive as typed, and their private parts are never stored."""

import enum
import random
import shlex
import string
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcabench import Public, Secret
from dcabench.core.errors import UsageError
from dcabench.core.privacy import public_text, short_digest, without_folders
from dcabench.core.settings import (
    make_settings,
    parse_assignments,
    publishable,
    separate,
    setting_types,
    several_values,
    stored_settings,
    stored_value,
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
    sort_key: str = "prior"
    sort_keys: tuple[str, ...] = ("prior", "title")
    topK: int = 1
    team: Secret[str] = ""
    pin: Secret[int] | None = None
    token: Public[str] = "/as/is"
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
        ("topK=2 Sort-Key=Title", {"topK": [2], "sort_key": ["Title"]}),
        ("'model=X TOPK=2'", {"model": ["X"], "topK": [2]}),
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


@pytest.mark.parametrize("line", ["hops", "hops=1 HOPS=2", "'hops=1 hops=2'", "hidden=a", "hops="])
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
        ("team", "hunter2"),
        ("sort_key", "hunter2"),
        ("model", "sk-hunter2"),
        ("headers", '{"X-Team": "hunter2"}'),
    ],
)
def test_private_values_are_withheld_yet_stay_distinct(name, value):
    one, other = (make_settings(Many, {name: value.replace("r2", n)}) for n in ("r2", "r3"))
    stored = stored_settings(one)
    assert "hunter" not in stored[name]
    assert stored[name] != stored_settings(other)[name]
    assert "hunter" not in publishable(f"failed: {value}, {value.split()!r}", one)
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


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("subscriptionKey", "swordfish"),
        ("clientSecret", "swordfish"),
        ("openai", "sk-abc123XYZ"),
        ("openai_key", "mysecretvalue"),
        ("deepl_key", "abcdef-1234"),
        ("login", "ida:swordfish"),
        ("session_id", "0123456789abcdef0123456789abcdef"),
        ("azure", "0123456789abcdef0123456789abcdef"),
        ("login", "6f1c2a9e-77b0-4c1d-9e52-0a3b4c5d6e7f"),
        ("aws", "wJa1rXUt/nFEM7IK/7MDeNGbPxR"),
    ],
)
def test_a_key_is_known_by_its_name_or_its_look(name, value):
    assert public_text(name, value) == f"…{short_digest(value)}"


def test_random_keys_are_withheld_under_any_name(monkeypatch):
    monkeypatch.setattr("dcabench.core.privacy.short_digest", lambda text: "000000")
    rng = random.Random(0)
    for letters in (string.ascii_letters + string.digits, string.ascii_lowercase + string.digits):
        keys = ["".join(rng.choices(letters, k=32)) for _ in range(300)]
        assert sum(public_text("service", key) == key for key in keys) <= 3
        assert not any(public_text("service_a_key", key) == key for key in keys)


@pytest.mark.parametrize(
    "assignment",
    [
        *("sort_key=prior", "sortKey=docId", "cache_key=doc_id", "key=title", "sort_key=bm25"),
        *("pad_token=PAD", "pad_token=[PAD]", "eos_token=</s>", "unk_token=<|endoftext|>"),
        *("env=prod", "header=first", "separator=/", "separator==", "author=me", "monkey=see"),
        *(
            "second_pass=greedy",
            "auth=none",
            "filter=type=PER",
            "cache_key=sha256",
            "max_tokens=4k",
        ),
        *("id_key=wikidataQID", "unk_token=[unused100]", "sort_key=description"),
        "model=sentence-transformers/all-MiniLM-L6-v2",
        "model=BiomedBERT-base-uncased-abstract",
        "variant=Llama3Instruct70BQuantized",
        "variant=sk-learn-baseline",
        "revision=5c38ec7c405ec4b44b94cc5a9bb96e735b38267a",
        "model=org/name@5c38ec7c405ec4b44b94cc5a9bb96e735b38267a",
    ],
)
def test_an_ordinary_value_is_shown(assignment):
    name, _, value = assignment.partition("=")
    assert public_text(name, value) == value


def test_a_mapping_s_keys_are_judged_and_a_list_of_words_is_no_command():
    assert "sk-" not in stored_value("weights", {"sk-Ab3dEf6hIj9": 1}, dict)
    assert stored_value("types", ("PER", "LOC/GPE"), tuple) == '["PER","LOC/GPE"]'


def test_a_message_that_quotes_ids_keeps_them_whole():
    said = "such as 'http://www.wikidata.org/entity/Q42'; its ids look like '/m/02mjmr'"
    assert publishable(said, quotes_ids=True) == said
    assert publishable(f"'{Path.cwd()}/a'", quotes_ids=True) == "'a'"


def test_a_setting_declares_itself_secret_or_public():
    chosen = Many(team="blue", pin=4711, token="/home/ida/k")
    stored = stored_settings(chosen)
    assert (stored["team"][0], stored["pin"][0], stored["token"]) == ("…", "…", "/home/ida/k")
    assert publishable("blue has 4711", chosen) == f"{stored['team']} has {stored['pin']}"


@pytest.mark.parametrize(
    "values",
    [
        {"model": "/mnt/machine/bert"},
        {"folder": "busy/machine/bert"},
        {"run": "prog --mode busy --on machine --timeout 300 --dtype float32"},
        {"url": "http://127.0.0.1/link?load=busy&machine=300"},
    ],
)
def test_ordinary_words_of_a_message_stay(values, monkeypatch):
    for name, value in {"SORT_KEY": "busy", "CONDA_ENV": "machine", "USE_AUTH": "true"}.items():
        monkeypatch.setenv(name, value)
    message = "busy machine: a true float32 call took 300 s in bert"
    assert publishable(message, make_settings(Many, values), None) == message


@pytest.mark.parametrize(
    "values",
    [
        {"run": "prog --password swordfish"},
        {"run": "prog -u me:swordfish"},
        {"run": "env API_KEY=swordfish prog"},
        {"argv": ["prog", "--token", "swordfish"]},
        {"url": "http://me:swordfish@127.0.0.1/link"},
        {"url": "http://127.0.0.1/link?key=swordfish"},
        {"headers": {"Authorization": "Bearer swordfish"}},
    ],
)
def test_a_password_is_removed_even_if_it_is_a_word(values):
    assert publishable("bad swordfish!", make_settings(Many, values)) == "bad …!"


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("SERVICE_API_KEY", "swordfish", "swordfish"),
        ("MY_KEY", "hunter-two", "hunter-two"),
        ("DB_PASSWORD", "open sesame!", "open%20sesame%21"),
        ("SERVICE", "a8F3kQ9zL2mX7pB4", "a8F3kQ9zL2mX7pB4"),
        ("DATABASE", "postgres://me:swordfish@127.0.0.1/db", "swordfish"),
        ("UNRELATED", "", "sk-proj-a8F3kQ9zL2"),
    ],
)
def test_a_key_that_is_in_no_setting_is_removed(name, value, said, monkeypatch):
    monkeypatch.setenv(name, value)
    assert publishable(f"Incorrect key: {said}.") == "Incorrect key: …."


def test_a_value_that_was_withheld_for_its_name_alone_reads_back():
    prior, title = (f"…{short_digest(word)}" for word in ("prior", "title"))
    assert make_settings(Many, {"sort_key": prior, "sort_keys": f'["{prior}","{title}"]'}) == Many()
    with pytest.raises(UsageError, match="--set sort_key="):
        make_settings(Many, {"sort_key": title})
