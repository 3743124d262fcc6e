"""A dump's links are labels or counts, never both, however many steps lie between."""

import pytest

from dcabench import UsageError


@pytest.fixture(scope="module")
def dump(project):
    def written(numbers):
        page = (
            "<page><title>Page {0}</title><revision><text>An [[Elm {0}]].</text></revision></page>"
        )
        pages = map(page.format, numbers)
        return f"mediawiki:{project.file(['<mediawiki>', *pages, '</mediawiki>'])}"

    return written


@pytest.fixture(scope="module")
def prepare(project):
    other = project.corpus(("Elm", {"Elm": None}))
    return lambda corpus, kb: project.prepare(corpus or other, kb=kb, vectors="none")[0]


def assert_refused(prepare, corpus, kb):
    with pytest.raises(UsageError, match="counts the links of MediaWiki, which are the corpus's"):
        prepare(corpus, kb)


@pytest.mark.parametrize("name", ["", "entities.jsonl"])
def test_a_folder_that_counted_every_page_is_refused(dump, prepare, name):
    first = prepare(None, whole := dump(range(40)))
    assert_refused(prepare, whole, f"jsonl:{first / name}")
    assert_refused(prepare, whole, f"jsonl:{prepare(None, f'jsonl:{first / name}')}")


def test_a_folder_serves_only_the_pages_that_it_held_out(project, dump, prepare):
    first = prepare(whole := dump(range(40)), whole)
    second = prepare(None, f"jsonl:{first}")
    for corpus in (whole, f"jsonl:{first}/splits/test.jsonl"):
        again = prepare(corpus, f"jsonl:{second}")
        assert project.read(again / "entities.jsonl") == project.read(first / "entities.jsonl")
    assert_refused(prepare, dump(range(20, 30)), f"jsonl:{second}")
    assert_refused(prepare, whole, f"jsonl:{prepare(None, [f'jsonl:{first}', whole])}")


def test_a_workloads_split_is_still_known_as_the_dumps(project, dump, prepare):
    first = prepare(whole := dump(range(40)), project.kb)
    second = prepare(f"jsonl:{first}/splits/test.jsonl", project.kb)
    assert_refused(prepare, f"jsonl:{second}/splits/test.jsonl", whole)
