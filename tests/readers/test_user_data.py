"""What holds for every reader of users' data."""

import gzip
import unicodedata
from dataclasses import fields

import numpy as np
import pytest

from dcabench import run_sweep
from dcabench.analysis.results import results_frame
from dcabench.core.errors import InputError
from dcabench.core.interfaces import Runtime, Selection
from dcabench.linking.data.formats.files import hash_files
from dcabench.linking.features.documents import Document
from dcabench.linking.task import Linking
from dcabench.registry import load_method
from judging import scored
from made_up_aida import write_made_up_aida
from made_up_data import load, stored_bytes, vectors, write_deep_ed, write_jsonl

WRITERS = {"deep-ed": write_deep_ed, "jsonl": write_jsonl}
both = pytest.mark.parametrize("kind", WRITERS)


def open_(kind, root):
    return Linking().open(f"{kind}:{root}")


def files(root):
    return [path for path in sorted(root.rglob("*")) if path.is_file()]


@pytest.mark.parametrize(("kind", "labelled"), [("deep-ed", True), ("jsonl", False)])
@pytest.mark.slow
def test_a_sweep_runs_end_to_end(tmp_path, kind, labelled, undrawn):
    root = WRITERS[kind](tmp_path / "data", labelled=labelled)
    run = run_sweep(
        workload=f"{kind}:{root}",
        backends="tuned",
        candidates=4,
        device="cpu",
        quick=True,
        processes=1,
        out=tmp_path / "run",
        progress=False,
    )
    rows = results_frame(run)
    assert sorted(rows.method) == ["dca", "deep-ed", "ment-norm"]
    assert set(rows.status) == {"ok"}, rows.detail.tolist()


@both
def test_only_labelled_data_has_an_accuracy(tmp_path, kind):
    method, found = load_method("prior"), []
    for labelled in (True, False):
        data = load(open_(kind, WRITERS[kind](tmp_path, labelled=labelled)))
        model = method.build(data, method.settings(), 0)
        found.append(scored(method, model, data, Runtime(backend="reference")))
    assert 0 < found[0]["accuracy"] < found[0]["gold_recall"] < 1
    assert found[1] == {}


def test_the_two_formats_give_the_same_data(tmp_path):
    one, other = (load(open_(kind, write(tmp_path / kind))) for kind, write in WRITERS.items())
    for name in ("word_vectors", "entity_vectors", "neighbours", "descriptions"):
        np.testing.assert_equal(getattr(one.kb, name), getattr(other.kb, name))
    assert len(one.documents) == 3
    windows = {"left", "inside", "right"}  # the archive has a table of its own for them
    for pair in zip(one.documents, other.documents, strict=True):
        for name in {field.name for field in fields(Document)} - windows:
            np.testing.assert_equal(*(getattr(document, name) for document in pair))


def test_recut_documents_keep_every_array_in_step(tmp_path):
    workload = open_("jsonl", write_jsonl(tmp_path))
    whole = load(workload, candidates=2).documents
    singles = workload.load(Selection(candidates=2, mentions=1)).documents
    expected = [one.select(np.array([place])) for one in whole for place in range(one.mentions)]
    for pair in zip(singles, expected, strict=True):
        for field in fields(Document)[1:]:
            np.testing.assert_equal(*(getattr(document, field.name) for document in pair))


@both
@pytest.mark.parametrize(
    "resave",
    [
        pytest.param(lambda text: "\ufeff" + text, id="bom"),
        pytest.param(lambda text: text.replace("\n", "\r\n"), id="crlf"),
        pytest.param(lambda text: "\n" + text.replace("\n", "\n \n\t\n"), id="blank lines"),
        pytest.param(lambda text: text.replace("\n", "\t\t\n"), id="trailing tabs"),
        pytest.param(lambda text: text.rstrip("\n"), id="no last newline"),
    ],
)
def test_resaved_files_give_the_same_arrays(tmp_path, kind, resave):
    clean = open_(kind, WRITERS[kind](tmp_path))
    for path in files(tmp_path):
        if path.suffix not in (".npy", ".pkl"):
            path.write_bytes(resave(path.read_bytes().decode()).encode())
    resaved = open_(kind, tmp_path)
    assert resaved.folder != clean.folder
    assert stored_bytes(resaved) == stored_bytes(clean)


@both
@pytest.mark.parametrize(
    "retype",
    [
        pytest.param(lambda text: unicodedata.normalize("NFD", text), id="decomposed accents"),
        pytest.param(lambda text: text.replace(" poet", "\u00a0poet"), id="no-break spaces"),
    ],
)
def test_look_alike_text_in_any_one_file_still_matches(tmp_path, kind, retype):
    root = WRITERS[kind](tmp_path)
    clean, changed = linkers_arrays(open_(kind, root)), 0
    for path in files(root):
        content = path.read_bytes()
        if path.suffix not in (".npy", ".pkl") and retype(content.decode()) != content.decode():
            path.write_bytes(retype(content.decode()).encode())
            assert linkers_arrays(open_(kind, root)) == clean, path.name
            path.write_bytes(content)
            changed += 1
    assert changed >= 3


@pytest.mark.parametrize("kind", ["aida", *WRITERS])
def test_gzipped_files_give_the_same_hash_and_arrays(tmp_path, monkeypatch, kind):
    root = WRITERS.get(kind, write_made_up_aida)(tmp_path / "data")
    clean = open_(kind, root)
    for path in files(root):
        path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    monkeypatch.setenv("DCABENCH_CACHE", str(tmp_path / "cache"))
    packed = open_(kind, root)
    assert packed.content_hash == clean.content_hash
    assert stored_bytes(packed) == stored_bytes(clean)
    assert not list((tmp_path / "cache").glob(".vectors-*"))

    damaged = files(root)[0]
    damaged.write_bytes(damaged.read_bytes()[:-9])
    with pytest.raises(InputError, match=f"{damaged.name}: damaged, or not gzip"):
        open_(kind, root)
    damaged.with_suffix("").touch()
    with pytest.raises(InputError, match="remove one"):
        open_(kind, root)


@both
def test_the_hash_covers_every_file(tmp_path, kind):
    hashes = [open_(kind, WRITERS[kind](tmp_path)).content_hash]
    for path in files(tmp_path):
        path.write_bytes(path.read_bytes() + b"\n")
        hashes.append(open_(kind, tmp_path).content_hash)
    assert len(set(hashes)) == len(hashes) > 5


@both
@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda array: array * np.nan, "row 0 .* holds NaN"),
        (lambda array: array[:-1], r"has \d+ rows, but .* lists \d+"),
        (lambda array: vectors(len(array) + 2, 0), r"has \d+ rows, but .* lists \d+"),
        (lambda array: array[:, 1:], "has 1[12] columns, but .* has 1[12]"),
    ],
)
def test_bad_vectors_are_named(tmp_path, kind, change, problem):
    for path in sorted(WRITERS[kind](tmp_path).rglob("*.npy")):
        np.save(path, change(array := np.load(path)))
        with pytest.raises(InputError, match=problem) as caught:
            open_(kind, tmp_path)
        assert str(path) in str(caught.value)
        np.save(path, array)


def linkers_arrays(workload):
    return stored_bytes(workload, "kb/*.npy") | stored_bytes(workload, "splits/*/*.npy")


@both
def test_an_oversized_file_is_refused_unread(tmp_path, kind):
    for path in files(WRITERS[kind](tmp_path)):
        content = path.read_bytes()
        with path.open("wb") as file:
            file.truncate(65 << 30)  # sparse
        with pytest.raises(InputError, match=rf"{path.name}: larger than the limit of \d+ GiB"):
            open_(kind, tmp_path)
        path.write_bytes(content)


def test_the_limit_counts_unpacked_bytes(tmp_path):
    (tmp_path / "text.gz").write_bytes(gzip.compress(bytes(2**20 + 1)))
    with pytest.raises(InputError, match="limit of 1 MiB"):
        hash_files({"text": (tmp_path / "text.gz", 2**20)}, recipe=1)
