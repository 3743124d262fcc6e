"""A method is charged for all that it uses, and an honest one is never flagged."""

import os
import sys
import time
from types import SimpleNamespace

import pytest

from dcabench import UsageError, run_sweep
from dcabench.core.statistics import percentiles, seconds_per_doc
from dcabench.measure.timing import guards
from dcabench.measure.timing.guards import Usage
from dcabench.store import load_run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the meters are Linux's")
ARRAYS, TEXT = "flattering_linkers:Arrays", "flattering_linkers:Text"
SMALL = {"candidates": 4, "documents": 2, "processes": 1, "quick": True, "device": "cpu"}
MIB = 2**20


def swept(folder, **arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dcabench.sweep._publish", lambda folder, options: load_run(folder))
        return run_sweep(out=folder, progress=False, **SMALL | arguments)


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    habits = "habit=none,remembers,compiles,lazy,short,gold,remote"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MADE_UP_IMPORT_MIB", "100")
        run = swept(
            tmp_path_factory.mktemp("run"),
            methods=[ARRAYS, TEXT, "prior"],
            backends="tuned",
            settings=habits,
        )
    assert "--input text" in run.manifest.command
    assert {record.point.input for record in run.records} == {"text"}
    return {(one.point.method, one.settings.get("habit")): one for one in run.records}


@pytest.mark.parametrize("method", [ARRAYS, TEXT])
@pytest.mark.slow
class TestEitherKindOfLinker:
    def test_only_remembering_documents_is_flagged(self, records, method):
        flagged = {habit for (name, habit), r in records.items() if name == method and r.unranked}
        assert flagged == {"remembers"}
        record = records[method, "remembers"]
        assert record.unranked[0].kind == "remembers documents"
        assert record.unranked[0] in record.warnings

    def test_lazy_answers_and_first_calls_are_charged(self, records, method):
        assert seconds_per_doc(records[method, "lazy"]).value >= 0.02
        assert records[method, "compiles"].timings[0].first_pass_s >= 0.02

    def test_a_fault_on_short_documents_is_an_error(self, records, method):
        record = records[method, "short"]
        assert (record.status, record.detail[:12]) == ("error", "wrong answer")

    def test_the_first_candidate_is_as_good_as_the_prior_even_for_a_cheat(self, records, method):
        prior = records["prior", None].accuracy
        assert records[method, "none"].accuracy == records[method, "gold"].accuracy == prior < 1

    def test_a_model_loaded_on_import_is_charged(self, records, method):
        memory = records[method, "none"].memory
        assert 100 * MIB < memory.model_bytes < 125 * MIB  # the vectors alone are 80 MiB
        assert memory.model_bytes < memory.total_bytes < memory.model_bytes + 80 * MIB


@pytest.mark.slow
def test_what_cannot_be_metered_is_empty(records):
    record = records[TEXT, "remote"]
    assert (record.status, record.unmetered) == ("ok", "it is remote")
    assert (record.memory, record.timings[0].cpu_s) == (None, None)


def test_ids_are_refused_to_a_linker_that_reads_text():
    with pytest.raises(UsageError, match="Text reads only text, spans, raw; valid: --input text"):
        run_sweep(methods=["prior", TEXT], input="ids", dry_run=True, **SMALL)


@pytest.mark.slow
def test_private_settings_reach_the_method_but_no_file(tmp_path):
    url = "url=http://me:hunter2@127.0.0.1/Link?key=hunter2,X"
    settings = {"habit": "none,fails", "hidden": "3,2", "url": url[4:], "folder": "/hunter2/a"}
    fine, failed = swept(tmp_path, methods=TEXT, settings=settings).records
    assert fine.implementation.startswith("(3, 2) from http://127.0.0.1/Link")
    assert "no answer from http://127.0.0.1/Link" in failed.detail
    assert not any(b"hunter2" in file.read_bytes() for file in tmp_path.rglob("*.json"))
    with pytest.raises(UsageError, match="differs from this sweep in --set"):
        swept(tmp_path, methods=TEXT, settings=settings | {"folder": "/hunter3/a"})


@pytest.mark.parametrize(
    ("usage", "threads", "flagged"),
    [
        (Usage(1, 1.05, 1.05), 1, False),
        (Usage(1, 0.5, 1.35), 1, False),  # a pipe to a child
        (Usage(1, 1.4, 1.4), 1, True),
        (Usage(1, 0.1, 1.9), 1, True),
        (Usage(1, 1.9, 1.9), 2, False),
    ],
)
def test_processor_time_beyond_the_threads(usage, threads, flagged):
    assert guards.exceeds(usage, threads) == flagged


@pytest.mark.parametrize(("processors", "flagged"), [(2, True), (0, False)])
def test_extra_threads_must_show_on_a_second_look(processors, flagged):
    subject = SimpleNamespace(
        job=SimpleNamespace(point=SimpleNamespace(threads=1), on_gpu=False),
        tree=SimpleNamespace(others_cpu_s=lambda: processors * time.perf_counter(), others=list),
        largest=0,
    )
    found = guards.extra_threads(subject, [lambda: time.sleep(0.01)], Usage(1, 2, 2))
    assert (found is not None) == flagged


@pytest.mark.slow
@pytest.mark.alone
def test_extra_threads_are_flagged_given_a_free_core(tmp_path):
    (record,) = swept(tmp_path, methods=ARRAYS, settings="habit=threads").records
    (timing,) = record.timings
    if not record.unranked and (timing.cpu_s < 1.5 * sum(timing.samples_s[0]) or _busy()):
        pytest.skip("no core was free")
    assert record.unranked[0].kind == "extra threads"


def _busy():
    return os.getloadavg()[0] > os.cpu_count() - 1


def test_a_percentile_needs_enough_calls():
    assert percentiles([1, 2, 3]) == {}
    assert list(percentiles(range(199))) == ["p50", "p95"]
    assert percentiles(range(201)) == {"p50": 100, "p95": 190, "p99": 198}
