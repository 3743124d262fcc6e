import json
import shlex
import socket
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from dcabench.core.interfaces import Runtime
from dcabench.core.settings import make_settings
from dcabench.linking.data.text import Mention, TextDocument
from made_up_data import write_lines
from mock_service import serve

CANDIDATES = [{"id": "Arno", "prior": 0.5}, {"id": "Arno_(singer)", "prior": 0.45}]
SENTENCES = {"Arno": "Arno floods the valley.", "Arno_(singer)": "Arno sings a song."}


@pytest.fixture
def workload(tmp_path):
    """The prior gets half of it right, and the context all."""
    folder = tmp_path / "arno"
    (folder / "splits").mkdir(parents=True)
    write_lines(folder / "entities.jsonl", [json.dumps({"title": id_}) for id_ in SENTENCES])
    mention = {"start": 0, "end": 4, "candidates": CANDIDATES}
    documents = [
        {"id": gold, "text": text, "mentions": [mention | {"gold": gold}]}
        for gold, text in SENTENCES.items()
    ]
    for split in ("train", "dev", "test"):
        write_lines(folder / "splits" / f"{split}.jsonl", map(json.dumps, documents))
    return folder


def _load(method, kb=(), threads=1, start="text", **values):
    data = SimpleNamespace(text=SimpleNamespace(entities=dict.fromkeys(kb)))
    model = method().build(data, make_settings(method.settings, values), 0)
    return method().set_up_copy(
        model, data, Runtime(backend="reference", threads=threads, input=start)
    )


def _document(id_="plain", text="Paris", spans=((0, 5),)):
    return TextDocument(id_, text, tuple(Mention(a, b, text[a:b]) for a, b in spans))


@pytest.fixture(scope="session")
def load():
    return _load


@pytest.fixture(scope="session")
def document():
    return _document


@pytest.fixture(scope="session")
def python():
    """The `run` setting for a script, named from the repository's root."""
    root = Path(__file__).parents[2]
    return lambda script, *words: shlex.join([sys.executable, "-S", str(root / script), *words])


@pytest.fixture
def server():
    yield from serve()


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return str(probe.getsockname()[1])


@pytest.fixture
def new_processes():
    """Lists this process's descendants that the test started."""
    before = set(psutil.Process().children(recursive=True))
    return lambda: set(psutil.Process().children(recursive=True)) - before
