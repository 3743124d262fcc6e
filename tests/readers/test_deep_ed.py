import json
import pickle
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcabench.core.errors import InputError, UsageError
from dcabench.linking.data.annotations import AnnotatedDocument, Annotation, Listed
from dcabench.linking.data.formats import deep_ed, files
from dcabench.linking.data.formats.deep_ed import parse_line
from dcabench.linking.data.short_names import share_candidates
from dcabench.linking.data.text import TYPES
from dcabench.linking.data.workloads.deep_ed import open_deep_ed
from dcabench.linking.features.documents import MISSED, NO_CHOICE
from made_up_data import (
    MENTIONS,
    TITLES,
    VECTORS,
    WORDS,
    csv_line,
    labels,
    load,
    token,
    unit,
    vectors,
    write_deep_ed,
    write_lines,
)

RIVER, CLUB, POET = TITLES[:3]
GOOD = csv_line("Arno", {RIVER: 0.75, POET: 0.25}, POET)
NEIGHBOURS = "entityid_dictid_inlinks_uniq.pkl"


def only_document(root, lines):
    (document,) = load(open_deep_ed(write_deep_ed(root, lines))).documents
    return document


def test_candidates_priors_and_the_three_forms_of_gold(tmp_path):
    first = csv_line("Arno", {CLUB: 0.2, "Unheard of": 0.8, RIVER: 0}, RIVER)
    lines = [
        first,
        csv_line("Arno", {POET: 1}, RIVER),
        csv_line("Arno", {POET: 1}),
        csv_line("Elst"),
    ]
    document = only_document(tmp_path, lines)
    assert document.candidates.lengths.tolist() == [3, 1, 1, 0]
    assert document.candidates.ids.tolist() == [0, 2, 1, 3, 3]
    assert document.priors == pytest.approx([0.8, 0.2, 0.001, 1, 1])
    assert [TYPES[t] for t in document.candidate_types] == ["UNK", "ORG", "GPE", "PER", "PER"]
    assert document.gold.tolist() == [2, MISSED, MISSED, MISSED]
    _, lists, golds = zip(*labels(open_deep_ed(tmp_path)), strict=True)
    assert lists[0] == ["Unheard of", CLUB, RIVER]
    assert golds == ((RIVER,), (RIVER,), (), ())


def test_the_gold_is_found_by_title_whatever_its_rank_says(tmp_path):
    lines = [GOOD.replace("GT:\t2", "GT:\t1"), GOOD.replace("GT:\t2", "GT:\t9"), GOOD[:-2]]
    assert only_document(tmp_path, lines).gold.tolist() == [1, 1, MISSED]


def test_a_copy_with_fewer_folders_and_no_vectors_has_its_types(tmp_path):
    write_lines(tmp_path / "generated/wned-msnbc.csv", [GOOD, csv_line("B", name="2 x"), GOOD])
    kinds = [(["LOC"], []), ([], ["PER", "ORG"]), ([], ["MISC"])]
    samples = {f"sample_{at}": {"pred": a, "overlap": b} for at, (a, b) in enumerate(kinds)}
    write_lines(types := tmp_path / "type/wned-msnbc.json", [json.dumps(samples)])
    (tmp_path / "doc2type.pkl").write_bytes(pickle.dumps({"1": [("Arno", "UKN")]}))
    data = load(open_deep_ed(tmp_path), "msnbc")
    found = [[TYPES[t] for t in one.mention_types] for one in data.documents]
    assert found == [["GPE", "UNK"], ["PER"]]
    with pytest.raises(UsageError, match="no word and entity vectors"):
        _ = data.kb.entity_vectors
    del samples["sample_2"]
    write_lines(types, [json.dumps(samples)])
    with pytest.raises(InputError, match="has 3 mentions, but its file of types 2"):
        open_deep_ed(tmp_path)


def test_a_file_that_names_no_gold_is_unlabelled(tmp_path):
    assert only_document(tmp_path, [csv_line("Arno", {POET: 1})]).gold.tolist() == [NO_CHOICE]


def test_context_is_filtered_and_windows_are_not(tmp_path):
    left = " ".join([*WORDS[10:70], "the", "1996", "x", "River", "unheard"])
    line = csv_line("Arno Elst", left=left, right="river the club poet")
    document = only_document(tmp_path, [line])
    assert [WORDS[id_ - 1] for id_ in document.context.ids] == [*WORDS[20:70], *WORDS[:3]]
    assert document.words_before.tolist() == [50]
    glove = ["?", "?", *WORDS[::-1]]
    windows = [
        [glove[id_] for id_ in w.ids] for w in (document.left, document.inside, document.right)
    ]
    assert windows == [["x", "?", "?"], ["Arno", "?"], ["river", "the", "club"]]


def test_the_knowledge_base(tmp_path):
    kb = load(open_deep_ed(write_deep_ed(tmp_path))).kb
    for table, seed in ((kb.word_vectors, 0), (kb.entity_vectors, 1)):
        assert not table[0].any()
        assert np.allclose(table[1:], unit(vectors(len(table) - 1, seed)), atol=1e-6)
    glove = vectors(1 + len(WORDS), 2)
    assert np.allclose(kb.window_vectors, [glove[0], *glove])
    assert [kb.neighbours.row(e).tolist() for e in range(4)] == [[], [], [2], [3, 4]]
    assert kb.descriptions.row(2).tolist() == [2, 22]


@pytest.mark.parametrize("extra_rows", [0, 1])
def test_a_list_without_the_unknown_token_gets_it_last(tmp_path, extra_rows):
    folder = write_deep_ed(tmp_path) / VECTORS / "glove"
    glove = vectors(len(WORDS) + extra_rows, 3)
    write_lines(folder / "dict.word", WORDS)
    np.save(folder / "word_embeddings.npy", glove)
    table = load(open_deep_ed(tmp_path)).kb.window_vectors
    assert np.allclose(table, [glove[-1] if extra_rows else glove.mean(axis=0), *glove], atol=1e-6)


def test_a_blank_line_that_may_own_a_row_is_refused(tmp_path):
    write_lines(write_deep_ed(tmp_path) / VECTORS / "dict.word", [WORDS[0], "", *WORDS[2:]])
    with pytest.raises(InputError, match=r"dict\.word: has a blank line and no #UNK#"):
        open_deep_ed(tmp_path)


def test_the_unknown_token_is_id_zero_wherever_it_is_listed(tmp_path):
    folder = write_deep_ed(tmp_path, [csv_line("Arno", left="river #UNK# poet")]) / VECTORS
    write_lines(folder / "dict.word", [WORDS[0], "#UNK#", *WORDS[2:]])
    corpus = load(open_deep_ed(tmp_path))
    assert corpus.documents[0].context.ids.tolist() == [1, 3]
    assert corpus.kb.neighbours.row(2).tolist() == [0]


def test_a_short_name_takes_the_candidates_of_persons_in_its_document(tmp_path):
    own = {"Adams County": 1}
    lines = [
        csv_line("ADAMS", own, "John Adams"),
        csv_line("Tony Adams", {"Tony Adams": 0.8, "John Adams": 0.2}),
        csv_line("John Adams", {"John Adams": 1}),
        csv_line("Adams County", {"Adams County": 0.9, "John Adams": 0.1}),
        csv_line("Adam", own),
        csv_line("Adams", own, name="1 other"),
    ]
    workload = open_deep_ed(write_deep_ed(tmp_path, lines))
    found = [candidates for _, candidates, _ in labels(workload)]
    assert (found[0], found[4], found[5]) == (["John Adams", "Tony Adams"], [*own], [*own])
    document = load(workload).documents[0]
    assert document.priors[:2] == pytest.approx([0.6, 0.4])
    assert document.gold[0] == 0


@given(st.lists(st.tuples(st.text("ab ", max_size=6), st.sampled_from("PQx")), max_size=8))
def test_person_coreference_matches_a_search_of_all_pairs(pairs):
    mentions = [
        Annotation(6 * at, 6 * at + len(text), candidates=(Listed(title, 1),))
        for at, (text, title) in enumerate(pairs)
    ]
    document = AnnotatedDocument("d", "".join(text.ljust(6) for text, _ in pairs), tuple(mentions))
    shared = share_candidates(document, str.isupper).annotations
    for (text, title), found in zip(pairs, shared, strict=True):
        part, longer = text.split(), []
        for other, person in pairs:
            whole = other.split()
            inside = any(whole[at : at + len(part)] == part for at in range(len(whole)))
            if part and inside and whole != part and person.isupper():
                longer.append(person)
        expected = {one: longer.count(one) / len(longer) for one in longer} or {title: 1}
        assert dict(found.candidates) == expected


def test_mention_types_follow_their_text(tmp_path):
    texts = ["Arno", "Elst", "O'Gilt", "Arno", "Arno"]
    write_deep_ed(tmp_path, [csv_line(text, name="1163testb X") for text in texts])
    typed = [("Arno", "GPE"), ("Nobody", "PER"), ("O 'Gilt", "ORG"), ("Arno", "PER")]
    (tmp_path / "doc2type.pkl").write_bytes(pickle.dumps({"1163": typed}))
    shutil.copy(tmp_path / MENTIONS / "aida_testB.csv", tmp_path / MENTIONS / "wned-msnbc.csv")
    aida, other = (load(open_deep_ed(tmp_path), split).documents[0] for split in ("b", "msnbc"))
    assert [TYPES[t] for t in aida.mention_types] == ["GPE", "UNK", "ORG", "PER", "UNK"]
    assert {TYPES[t] for t in other.mention_types} == {"UNK"}


def test_every_split_and_every_form_of_the_path(tmp_path):
    root = write_deep_ed(tmp_path / "data")
    others = ("msnbc", "aquaint", "ace2004", "clueweb", "wikipedia")
    stems = {"train": "aida_train", "dev": "aida_testA", "test": "aida_testB"}
    stems |= {name: f"wned-{name}" for name in others}
    for stem in stems.values():
        write_lines(root / MENTIONS / f"{stem}.csv", [csv_line("Arno", name=f"{stem} x")])
    workload = open_deep_ed(root)
    for split, stem in (stems | {"AIDA-A": "aida_testA", "cweb": "wned-clueweb"}).items():
        assert {load(workload, name).documents[0].name for name in (split, stem)} == {f"{stem} x"}
    assert open_deep_ed(tmp_path) == open_deep_ed(root / "generated") == workload
    with pytest.raises(UsageError, match=r"holds no generated/.*valid: "):
        open_deep_ed(root / "basic_data")


def test_optional_files_may_be_absent_and_each_is_a_warning(tmp_path, capsys):
    open_deep_ed(write_deep_ed(tmp_path))
    assert "has no " not in capsys.readouterr().err
    for path in [*tmp_path.glob("*.*"), *tmp_path.rglob("persons.txt"), *tmp_path.rglob("glove/*")]:
        path.unlink()
    kb = load(open_deep_ed(tmp_path)).kb
    assert capsys.readouterr().err.count(f"{tmp_path} has no ") == 6
    assert kb.window_vectors is kb.word_vectors
    assert kb.descriptions is None
    assert kb.neighbours.lengths.tolist() == [0] * len(kb.entity_vectors)


@pytest.mark.parametrize("name", ["dict.entity", "word_embeddings.npy", "glove/dict.word"])
def test_a_needed_file_is_named(tmp_path, name):
    (write_deep_ed(tmp_path) / VECTORS / name).unlink()
    with pytest.raises(InputError, match=f"{name}: is missing"):
        open_deep_ed(tmp_path)


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        (GOOD.replace("\t", ","), "too few tab-separated fields (1)"),
        (GOOD.replace("\tArno\t", "\t"), "sixth field must be CANDIDATES"),
        (GOOD.partition("\tGT:")[0], "last but one field must be GT:"),
        (GOOD.replace("0.750", "nan"), "id,prior,Title"),
        (GOOD.replace("0.750", "-0.750"), "id,prior,Title"),
        (GOOD.replace("0.750", "0,750"), "id,prior,Title"),
        (GOOD.replace("GT:\t2,", "GT:\t"), "the gold must be"),
        (csv_line("Arno", name="x " + "y" * 500), "limit of 500"),
        (csv_line("Arno", dict.fromkeys(range(10_001), 0)), "limit of 10,000 candidates"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_line_is_named(tmp_path, line, problem):
    with pytest.raises(InputError, match=r"aida_testB\.csv:3: ") as caught:
        only_document(tmp_path, [GOOD, "", line])
    assert problem in str(caught.value)


def test_an_empty_split_and_an_endless_document_are_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="holds no mentions"):
        only_document(tmp_path, [])
    monkeypatch.setattr(deep_ed, "MAX_MENTIONS", 2)
    with pytest.raises(InputError, match=r"csv:3: .*limit of 2 mentions"):
        only_document(tmp_path, [GOOD] * 3)


@given(st.from_regex(r"[0-9a-z,\"é.]([0-9a-z,\"é. ]*[a-z,\"])?", fullmatch=True))
def test_titles_may_hold_commas_quotes_and_digits(title):
    assert parse_line(csv_line("Arno", {title: 0.5}, title))[-2:] == ({title: 0.5}, title)
    assert parse_line(csv_line("Arno", {}, title)).gold == title


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("protocol", [0, 2, 5])
@pytest.mark.parametrize("name", [NEIGHBOURS, "entity2type.pkl", "doc2type.pkl"])
def test_a_pickle_runs_nothing(tmp_path, name, protocol):
    content = pickle.dumps({0: [Touch(tmp_path / "touched")]}, protocol)
    (write_deep_ed(tmp_path) / name).write_bytes(content)
    with pytest.raises(
        InputError, match=rf"{name}: not a pickle of plain .* asks for '_?io\.open'"
    ):
        open_deep_ed(tmp_path)
    assert not (tmp_path / "touched").exists()


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        (NEIGHBOURS, pickle.dumps({0: [1]})[:-3], "not a pickle"),
        (NEIGHBOURS, pickle.dumps([[1]]), "must hold a dict"),
        (NEIGHBOURS, pickle.dumps({0: ["river"]}), "entry 0 must be a row and a list of rows"),
        (NEIGHBOURS, pickle.dumps({99: [1]}), "row 99 is outside dict.entity"),
        (NEIGHBOURS, pickle.dumps({0: [-1]}), "outside dict.word"),
        (NEIGHBOURS, pickle.dumps({0: [10**30]}), "outside dict.word"),
        (NEIGHBOURS, pickle.dumps({0: [0] * 60, 1: [0] * 60}), "limit of 100 items"),
        ("entity2type.pkl", pickle.dumps({"Arno": ["CAT"]}), "unknown type 'CAT'"),
        ("doc2type.pkl", pickle.dumps({"1": ["Arno"]}), "entry '1' must be"),
        ("ent2desc.json", b'{"a": ["b"', "truncated"),
        ("ent2desc.json", b'{"%s": "text"}' % token(POET).encode(), "poet': Expected `array`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_extra_file_is_named(tmp_path, monkeypatch, name, content, problem):
    monkeypatch.setattr(files, "MAX_PICKLE_ITEMS", 100)
    (write_deep_ed(tmp_path) / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: .*{problem}"):
        open_deep_ed(tmp_path)
