"""The stages from raw text: detectors, abstaining, whole linkers, and `link` on plain text."""

import json
import os
import shlex
import sys
import textwrap
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import raw_linkers
from dcabench import UsageError, evaluate_checkpoint, link, load_linker, run_sweep, train_method
from dcabench.analysis.results import results_frame
from dcabench.core.errors import WrongAnswerError
from dcabench.core.interfaces import Runtime
from dcabench.linking.data.formats import link_input
from dcabench.linking.pipeline import method, tagger_kernels
from dcabench.linking.pipeline.detectors import open_detector
from dcabench.linking.pipeline.network import best_threshold
from dcabench.linking.pipeline.tagger import Tagger, train_tagger
from dcabench.linking.pipeline.words import split_text, unwrapped
from dcabench.measure.options import SweepOptions
from dcabench.measure.plan.plan import make_plan
from dcabench.measure.resume import conditions
from dcabench.registry import load_task
from made_up_data import load, write_jsonl
from made_up_news import TOWNS, UNSEEN, id_of, write_news


@pytest.fixture(scope="module")
def news(tmp_path_factory):
    return write_news(tmp_path_factory.mktemp("news"), train=110, dev=30, test=10)


@pytest.fixture(scope="module")
def prior(news):
    return load_linker(None, news, method="prior")


def corpus(workload):
    return load(load_task("linking").open(workload))


def linked(rows):
    return [(row["text"], row["entity"]) for row in rows if row["entity"]]


def test_synthetic_scores_the_same_from_every_input_that_has_its_mentions():
    found = {
        start: evaluate_checkpoint(method="prior", input=start, documents=3)
        for start in ("ids", "text", "spans", "raw")
    }
    assert found["ids"]["accuracy"] == found["text"]["accuracy"] == found["spans"]["accuracy"]
    assert found["raw"]["mention_f1"] > 0.95
    assert found["raw"]["f1"] == pytest.approx(found["ids"]["accuracy"], abs=0.05)


def test_unseen_names_are_linked_and_an_invented_one_is_not(prior):
    first, second = UNSEEN[:2]
    rows = prior(f"Yesterday the ferry left {first} for {second}. Rain fell on Zorblax Quux.")
    assert linked(rows) == [(first, id_of(first)), (second, id_of(second))]
    assert all((row["confidence"] > 0.5) == bool(row["entity"]) for row in rows)


def test_it_abstains_on_a_namesake_unless_the_mention_is_marked(prior):
    town = TOWNS[0]
    person, place = prior(f"The minister, {town}, will visit {town}.")
    assert (person["text"], person["entity"], place["entity"]) == (town, None, town)
    assert person["confidence"] < 0.5 < place["confidence"]
    assert linked(prior(f"The minister, [[{town}]], will visit {town}.")) == [(town, town)]


def test_link_and_evaluate_give_the_same_answers_from_raw_text(news, prior, tmp_path):
    file = tmp_path / "answers.jsonl"
    result = evaluate_checkpoint(method="prior", workload=news, input="raw", predictions=file)
    expected = [json.loads(line) for line in file.read_text().splitlines()]
    documents = [one.document for one in corpus(news).text.labelled]
    rows = [row for one in documents for row in prior({"id": one.id, "text": one.text})]
    keys = "document", "start", "end", "confidence"
    assert [(*map(row.get, keys), row["entity"]) for row in rows] == [
        (*map(line.get, keys), line["predicted"]) for line in expected
    ]
    assert result["true_positives"] == sum(line["correct"] is True for line in expected)
    assert result["f1"] > 0.95


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_wrapped_prose_is_linked_across_its_line_breaks(prior, ending):
    towns = TOWNS[1:60:2]
    prose = " ".join(f"Yesterday the ferry left {town} for {TOWNS[0]}." for town in towns)
    wrapped = ending.join(textwrap.wrap(prose, 80))
    assert f"{ending}Cross" in wrapped
    assert [row["entity"] for row in prior(wrapped)][::2] == list(map(id_of, towns))


def test_lists_headings_and_paragraphs_keep_their_line_breaks():
    table = "".join(f"{town:40} 3 1\n" for town in TOWNS[:9])
    prose = "\n".join(textwrap.wrap("and the rain fell on the town, " * 9, 60))
    assert unwrapped(table) == table
    assert unwrapped(f"Rain\n{prose}\n\nEnd") == f"Rain\n{' '.join(prose.split())}\n\nEnd"


def test_a_data_frames_row_without_mentions_is_raw_text(prior):
    text = f"Rain fell on {TOWNS[0]}."
    assert prior({"id": 1.0, "text": text, "tokens": None, "mentions": None}) == prior(text) != []


def test_the_same_split_teaches_the_same_tagger(news, tmp_path):
    text = corpus(news).text
    assert train_tagger(text.training, text.entities.names, tmp_path)
    again = Tagger(tmp_path, text.entities.names)
    cached = open_detector(corpus(news), Runtime(backend="tuned"))
    sample = text.labelled[0].document.text
    assert all(map(np.array_equal, again(sample), cached(sample)))


def test_the_test_split_shapes_no_answer(prior, tmp_path):
    other = load_linker(None, write_news(tmp_path, train=110, dev=30, test=3), method="prior")
    text = f"The minister, {TOWNS[0]}, will visit {UNSEEN[0]}. {TOWNS[3]} beat Zwyrd."
    for asked in text, f"[[{TOWNS[0]}]] {text}":
        assert other(asked) == prior(asked) != []


@pytest.mark.parametrize(
    ("owner", "flags"),
    [
        (raw_linkers.Retrained, {"method": "prior", "detector": "raw_linkers:Retrained"}),
        (raw_linkers.Titles, {"method": "raw_linkers:Titles", "input": "raw"}),
    ],
)
def test_a_plug_in_is_calibrated_once_for_each_implementation(news, monkeypatch, owner, flags):
    calls = []
    for implementation in r"[B-D]\w+", r"[B-D]\w+", r"[B-M]\w+":
        monkeypatch.setattr(owner, "implementation", implementation)
        raw_linkers.SEEN.clear()
        evaluate_checkpoint(workload=news, documents=1, **flags)
        calls.append(len(raw_linkers.SEEN))
    assert calls == [31, 1, 31]


def test_link_and_its_confidence_take_answers_for_the_ids_that_they_are_scored_as(news):
    town, linker = TOWNS[41], load_linker(None, news, method="raw_linkers:Titles")
    (row,) = linker(f"Rain fell on {town}.")
    assert (row["entity"], linker.warning) == (id_of(town), "")
    assert row["confidence"] > 0.7
    linker = load_linker(None, news, method="raw_linkers:Shouting")
    assert (linked(linker(f"[[{town}]]")), linker.warning) == ([(town, id_of(town))], "")


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("Rain", {"mentions": [{"start": 0, "end": 4, "entity": TOWNS[0]}]}),
        ("[[Rain]]", {"entities": [TOWNS[0]]}),
    ],
)
def test_link_runs_a_program_that_knows_only_one_kind_of_input(news, text, answer):
    replies = [json.dumps(one) for one in (dict.fromkeys(answer, ()), answer)]
    script = "; ".join(f"read -r line; echo '{reply}'" for reply in replies) + "; read -r line"
    settings = {"run": shlex.join(["sh", "-c", script])}
    linker = load_linker(None, news, method="command", settings=settings)
    assert linked(linker(text)) == [("Rain", TOWNS[0])]


@pytest.mark.parametrize("sizes", [{"train": 110}, {"train": 2, "dev": 2}, {}])
def test_lower_case_names_are_found_with_any_amount_of_training(tmp_path, sizes):
    workload = write_news(tmp_path, str.lower, test=5, **sizes)
    assert evaluate_checkpoint(method="prior", workload=workload, input="raw")["recall"] > 0.9


def test_names_are_found_in_a_script_without_spaces(tmp_path):
    workload = write_news(tmp_path, test=1)
    with (tmp_path / "entities.jsonl").open("a") as file:
        file.write(json.dumps({"title": "青山"}) + "\n")
    assert linked(load_linker(None, workload, method="prior")("昨日青山に行く")) == [
        ("青山", "青山")
    ]


@settings(max_examples=60, deadline=None)
@given(
    st.lists(st.sampled_from([*TOWNS[:3], " ", ". ", "\n", "Rain fell on "]) | st.text(max_size=3))
)
def test_any_text_gives_ordered_spans_of_itself(prior, parts):
    text, end = "".join(parts).replace("[[", ""), 0
    for row in prior(text) if "[[" not in text else ():
        assert end <= row["start"] < row["end"]
        assert row["text"] == text[row["start"] : row["end"]]
        assert 0 <= row["confidence"] <= 1
        end = row["end"]


def test_span_chances_are_those_of_all_taggings():
    buckets, _ = tagger_kernels.token_features(*split_text("a B c D e")[1:])
    weights = np.random.default_rng(0).normal(0, 0.3, (tagger_kernels.BUCKETS, 4)).astype("f4")
    scores = np.exp(weights[buckets].sum(axis=1))  # first, inside, last, alone

    def taggings(at):
        if at == len(buckets):
            yield 1.0, ()
            return
        yield from taggings(at + 1)
        for last in range(at, len(buckets)):
            own = scores[at, 0] * scores[at + 1 : last, 1].prod() * scores[last, 2]
            for weight, spans in taggings(last + 1):
                yield weight * (scores[at, 3] if at == last else own), ((at, last), *spans)

    every = list(taggings(0))
    runs, chances = tagger_kernels.propose(buckets, weights, 0.0)
    expected = [sum(weight for weight, spans in every if tuple(run) in spans) for run in runs]
    assert len(runs) == 15
    assert chances == pytest.approx(np.array(expected) / sum(one[0] for one in every), rel=1e-4)


@given(st.lists(st.tuples(st.sampled_from([0.1, 0.3, 0.5, 0.9]), st.booleans()), min_size=1))
def test_no_threshold_beats_the_chosen_one(answers):
    chances, right = map(np.array, zip(*answers, strict=True))
    wanted = right.sum() + 1

    def f1(threshold):
        return 2 * right[chances >= threshold].sum() / ((chances >= threshold).sum() + wanted)

    assert f1(best_threshold(chances, right, wanted)) == max(map(f1, chances))
    near = [chance for chance in chances if f1(chance) >= max(map(f1, chances)) - 0.1]
    assert f1(best_threshold(chances, right, wanted, 0.1)) == f1(min(near))


@pytest.mark.parametrize("start", ["spans", "raw"])
def test_a_text_linker_gets_candidates_and_no_document_of_dev(news, start):
    raw_linkers.SEEN.clear()
    result = evaluate_checkpoint(method="raw_linkers:First", workload=news, input=start)
    assert result["f1" if start == "raw" else "accuracy"] > 0.95
    assert [one.id for one in raw_linkers.SEEN] == [f"test{number}" for number in range(10)]


@pytest.mark.slow
def test_a_users_detector_and_an_annotator_of_the_same_spans_agree():
    whole = evaluate_checkpoint(method="raw_linkers:Whole", documents=1)
    staged = evaluate_checkpoint(method="prior", documents=1, detector="raw_linkers:Pairs")
    assert whole["true_positives"] >= staged["true_positives"] > 0
    assert whole["mention_f1"] > 0.9 > staged["mention_f1"]


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        (None, "must return a list of .start, end, entity., not NoneType"),
        ([(0, 1)], "mention 1 from annotate must be .start, end, entity., not tuple of 2"),
        ([(0, 1, None), (2, 9, None)], "mention 2 from annotate runs from 2 to 9; valid: .* <= 4"),
        ([(-1, 1, None)], "runs from -1 to 1"),
        ([(1, 1, None)], "runs from 1 to 1"),
        ([(0.0, 1, None)], "whole numbers as its start and end, not float"),
        ([(False, True, None)], "not bool"),
        ([(0, 1, 7)], "an entity id or None, not int"),
    ],
)
def test_an_annotators_bad_span_is_named(news, monkeypatch, answer, problem):
    monkeypatch.setattr(raw_linkers.Fixed, "answer", answer)
    with pytest.raises(WrongAnswerError, match=problem):
        load_linker(None, news, method="raw_linkers:Fixed")("Rain")


def test_a_detectors_bad_span_is_named(news, monkeypatch):
    monkeypatch.setattr(raw_linkers.FixedSpans, "answer", [(0, 10**6)])
    with pytest.raises(WrongAnswerError, match="mention 1 from find runs from 0 to 1000000"):
        evaluate_checkpoint(method="prior", workload=news, detector="raw_linkers:FixedSpans")


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        ({"method": "raw_linkers:Whole", "input": "text"}, "reads only raw"),
        ({"method": "prior", "input": "spans", "detector": "dictionary"}, "--input raw"),
        ({"method": "raw_linkers:Whole", "detector": "raw_linkers:Pairs"}, "its own mentions"),
        ({"method": "prior", "detector": "raw_linkers:Checkpoint"}, "a class with find"),
        ({"method": "prior", "detector": "nowhere:Mine"}, "no module 'nowhere' for detector"),
    ],
)
def test_bad_flags_are_refused(flags, problem):
    with pytest.raises(UsageError, match=problem):
        evaluate_checkpoint(documents=1, **flags)


@pytest.mark.slow
def test_a_plug_in_gets_a_checkpoints_answers_with_confidences(tmp_path, monkeypatch):
    workload = f"jsonl:{write_jsonl(tmp_path / 'data')}"
    train_method(method="local", workload=workload, out=tmp_path / "local", progress=False)
    raw_linkers.SEEN.clear()
    first = {"first": str(tmp_path / "local")}
    opened = Mock(wraps=method.open_pipeline)
    monkeypatch.setattr(method, "open_pipeline", opened)
    inside = evaluate_checkpoint(
        method="raw_linkers:Cascade", settings=first, workload=workload, threads=2
    )
    assert {call.args[3].threads for call in opened.call_args_list} == {2}
    alone = evaluate_checkpoint(checkpoint=tmp_path / "local", workload=workload)
    assert inside["accuracy"] == alone["accuracy"]
    assert all((0 < row["confidence"] < 1) == bool(row["top"]) for row in raw_linkers.SEEN)


@pytest.mark.parametrize("between", [",", " ", ", "])
def test_detectors_are_listed_as_methods_are(between):
    names = ["dictionary", "dslim/bert-base-NER"]
    assert SweepOptions(detector=between.join(names)).detector == names


def test_each_detector_makes_a_series_and_its_folder_stays_private(tmp_path):
    (folder := tmp_path / "my ner").mkdir()
    (folder / "config.json").write_text("{}")
    options = SweepOptions(
        methods="prior,raw_linkers:Whole",
        backends="tuned",
        candidates=8,
        detector=f"Dictionary, raw_linkers:Pairs,{folder}",
    )
    plan = make_plan(options, lambda _: None)
    blanks = [job.blank for job in plan.jobs("cpu")]
    assert {one.point.input for one in blanks} == {"raw"}
    assert [one.detector for one in blanks[:2]] == ["dictionary", "raw_linkers:Pairs"]
    assert len({one.point for one in blanks}) == 4
    assert blanks[-1].detector == ""
    before = conditions(plan)
    assert str(tmp_path) not in f"{blanks} {plan.command} {before}"
    (folder / "config.json").write_text('{"changed": true}')
    assert conditions(plan) != before


@pytest.mark.slow
def test_a_sweep_from_raw_text_times_every_stage_and_gives_f1(news, tmp_path, undrawn):
    flags = {"workload": news, "input": "raw", "candidates": 8}
    sweep = {"backends": "tuned", "quick": True, "processes": 1, "progress": False}
    run = run_sweep(methods="prior", out=tmp_path, **sweep, **flags)
    (row,) = results_frame(run).to_dict("records")
    assert row["accuracy"] == evaluate_checkpoint(method="prior", **flags)["f1"]
    assert (row["input"], row["detector"]) == ("raw", "dictionary")
    for stage in "finding mentions", "look-up", "choosing", "abstaining":
        assert stage in row["stage_shares"]


@given(st.lists(st.text("ab .\n", max_size=60), max_size=6))
def test_passages_make_up_the_text_however_it_arrives(parts):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(link_input, "PASSAGE_CHARACTERS", 16)
        text, found = "".join(parts), list(link_input.passages("1", parts))
        assert found == list(link_input.passages("1", [text]))
    assert "".join(one.text for one in found) == text
    assert all(text.startswith(one.text, one.start) and len(one.text) <= 16 for one in found)


def run_link(news, tmp_path, content, *flags):
    (tmp_path / "new").write_bytes(content.encode())
    assert link.main(["--method", "prior", "--workload", news, str(tmp_path / "new"), *flags]) == 0


def test_a_long_file_is_linked_like_its_text_and_a_late_mark_counts(news, prior, tmp_path, capsys):
    text = "".join(f"Rain fell on {town}.\n" for town in TOWNS * 9)
    assert len(text) > 2 * link_input.PASSAGE_CHARACTERS
    run_link(news, tmp_path, "\ufeff" + text.replace("\n", "\r\n"))
    rows = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [text[row["start"] : row["end"]] for row in rows] == TOWNS * 9
    assert linked(rows) == linked(prior(text))
    run_link(news, tmp_path, f"{text}[[{TOWNS[0]}]]")
    assert json.loads(capsys.readouterr().out)["start"] == len(text)


def test_a_pipe_is_linked_before_it_ends(prior):
    reading, writing = os.pipe()
    with os.fdopen(writing, "wb", 0) as pipe, os.fdopen(reading):
        pipe.write(f"Rain fell on {TOWNS[0]}.\n".encode() * 1000)
        assert next(prior.link_file(Path(f"/dev/fd/{reading}"))).rows[0]["entity"] == TOWNS[0]


def test_a_terminal_gets_the_linked_text_without_its_controls(news, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("NO_COLOR", "1")
    run_link(news, tmp_path, f"Rain fell on {TOWNS[1]}. \x1b[2J\x07\x9b")
    shown = capsys.readouterr().out
    assert shown.startswith(f"Rain fell on [{TOWNS[1]} → {id_of(TOWNS[1])} ")
    assert shown.replace("\n", "").isprintable()
    run_link(news, tmp_path, f"Rain fell on {TOWNS[1]}.", "--json")
    assert json.loads(capsys.readouterr().out)["entity"] == id_of(TOWNS[1])
