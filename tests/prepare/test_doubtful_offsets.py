"""Offsets that may have been misread are named whenever their data is used."""

import json

import pytest

from dcabench import prepare_workload
from dcabench.core.interfaces import Selection
from dcabench.linking.data.annotations import MAYBE_UTF16, RAGGED
from dcabench.linking.data.formats.link_input import read_new_documents
from dcabench.linking.task import Linking

MENTION = {"start": 7, "end": 9, "gold": "Q1", "candidates": [{"id": "Q1"}]}
TEXTS = {MAYBE_UTF16: "😀😀😀 UK vs US", RAGGED: "In the Ukraine"}


@pytest.fixture(params=TEXTS, ids=["utf16", "ragged"])
def doubt(request):
    return request.param


@pytest.fixture
def folder(tmp_path, doubt):
    (tmp_path / "own/splits").mkdir(parents=True)
    line = {"id": tmp_path.name, "text": TEXTS[doubt], "mentions": [MENTION]}
    (tmp_path / "own/splits/test.jsonl").write_text(json.dumps(line))
    (tmp_path / "own/entities.jsonl").write_text('{"id": "Q1", "title": "UK"}')
    return tmp_path / "own"


def assert_every_use_warns(folder, doubt, capsys):
    capsys.readouterr()
    for _ in range(2):  # the second time from the cache
        workload = Linking().open(f"jsonl:{folder}")
        assert capsys.readouterr().err.count(doubt) == 1
    warning = workload.audit(Selection(candidates=1, split="test")).warnings[-1]
    assert warning.startswith(f"1 {doubt}; the first: test.jsonl: document")


def test_a_workload_warns_at_every_use(folder, doubt, capsys):
    assert_every_use_warns(folder, doubt, capsys)


@pytest.mark.slow
def test_a_prepared_workload_keeps_the_doubt(folder, tmp_path, doubt, capsys):
    prepare_workload(
        corpus=[f"test=jsonl:{folder}/splits/test.jsonl"],
        kb=[f"jsonl:{folder}/entities.jsonl"],
        out=tmp_path / "prepared",
    )
    assert_every_use_warns(tmp_path / "prepared", doubt, capsys)


def test_the_input_of_link_warns_at_every_use(folder, doubt, capsys):
    for _ in range(2):
        list(read_new_documents(folder / "splits/test.jsonl", {}))
        assert doubt in capsys.readouterr().err
