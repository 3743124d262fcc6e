"""No document under a folder is left out without a word."""

import bz2
import gzip
import lzma

import pytest

from dcabench.core.errors import InputError
from dcabench.coref.data.workload import open_conll


def document(name):
    return f"#begin document ({name}); part 000\n{name}\t0\t0\tShe\t(1)\n#end document\n".encode()


def save(folder, **files):
    """Each keyword is a document's name, and its value the file."""
    for name, file in files.items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_bytes(document(name))


def splits(folder):
    found = open_conll(folder).splits
    return {split: "".join(entry.name for entry in one) for split, one in found.items()}


def test_linked_folders_are_read_once(tmp_path, caplog):
    save(tmp_path, a="data/train/a.conll", b="elsewhere/b.conll")
    links = {"test": "elsewhere", "again": "data/train", "up": ".", "dev": "gone"}
    for name, target in links.items():
        (tmp_path / "data" / name).symlink_to(tmp_path / target)
    assert splits(tmp_path / "data") == {"all": "ba", "train": "a", "test": "b"}
    assert "lead nowhere: dev" in caplog.text
    assert "lie above: again, up" in caplog.text


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("XZ", lzma)])
def test_compressed_files(suffix, module, tmp_path, caplog):
    save(tmp_path, a="train.conll")
    (tmp_path / f"train.conll.{suffix}").write_bytes(module.compress(document("a")))
    packed = tmp_path / f"test.conll.{suffix}"
    packed.write_bytes(module.compress(document("b")))
    assert splits(tmp_path) == {"all": "ba", "train": "a", "test": "b"}
    assert f"also there unpacked: train.conll.{suffix}" in caplog.text
    for damaged in (packed.read_bytes()[:-12], document("b")):
        packed.write_bytes(damaged)
        with pytest.raises(InputError, match=packed.name):
            splits(tmp_path)


def test_files_that_are_passed_over_are_named(tmp_path, caplog):
    save(tmp_path, a="train.conll", b="test.txt")
    for name in ("dev.conll.zip", "empty.conll", "README.md"):
        (tmp_path / name).touch()
    assert splits(tmp_path) == {"all": "a", "train": "a"}
    assert [message.rpartition(": ")[2] for message in caplog.messages] == [
        "dev.conll.zip, test.txt",
        "empty.conll",
    ]


def test_documents_that_split_json_omits_are_named(tmp_path, caplog):
    save(tmp_path, **{name: f"{name}.conll" for name in "abcde"})
    (tmp_path / "split.json").write_text('{"train": ["a"]}')
    assert splits(tmp_path) == {"all": "abcde", "train": "a"}
    assert "split.json omits: b, c, d and 1 more" in caplog.text


@pytest.mark.parametrize(
    "pattern",
    ["en_{}.conll", "en_x-corefud-{}.conll", "english.{}.v4_gold_conll", "v4-{}/x.conll"],
)
def test_a_split_may_be_part_of_a_name(pattern, tmp_path, caplog):
    files = (pattern.format(split) for split in ("train", "Dev", "test", "latest"))
    save(tmp_path, **dict(zip("abcd", files, strict=True)))
    assert splits(tmp_path) | {"all": ""} == {"all": "", "train": "a", "dev": "b", "test": "c"}
    assert "train, dev or test holds: d" in caplog.text


def test_a_title_is_not_a_split(tmp_path):
    save(tmp_path, a="a.conll", b="b_night_train.conll", c="c.conll")
    assert splits(tmp_path)["test"] == "abc"


def test_the_split_of_gum_is_found_above_the_folder(tmp_path, caplog):
    folder = tmp_path / "coref/gum/conll"
    save(folder, **{name: f"{name}.conll" for name in "abcd"})
    listing = "# Splits\n\nThree.\n\n## dev\n\n  * a\n\n## test2\n  * b\n## train\n  * c\n  * z\n"
    (tmp_path / "splits.md").write_text(listing)
    (tmp_path / "coref/splits.md").write_text("## train\n* other data\n")
    assert splits(folder) == {"all": "abcd", "dev": "a", "test2": "b", "train": "c"}
    assert f"not under {folder}: z" in caplog.text
    assert "splits.md omits: d" in caplog.text
    (tmp_path / "splits.md").write_text(listing + "  * a\n")
    with pytest.raises(InputError, match=r"splits\.md:14: 'a' is in both dev and train"):
        splits(folder)
