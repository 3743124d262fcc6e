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


def entity_lines(folder):
    return sorted((folder / "entities.jsonl").read_bytes().splitlines())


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
        assert entity_lines(again) == entity_lines(first)
    assert_refused(prepare, dump(range(20, 30)), f"jsonl:{second}")
    assert_refused(prepare, whole, f"jsonl:{prepare(None, [f'jsonl:{first}', whole])}")


def test_a_workloads_split_is_still_known_as_the_dumps(project, dump, prepare):
    first = prepare(whole := dump(range(40)), project.kb)
    second = prepare(f"jsonl:{first}/splits/test.jsonl", project.kb)
    assert_refused(prepare, f"jsonl:{second}/splits/test.jsonl", whole)


def test_a_pages_address_names_it_only_in_a_dump_of_its_own_site(project, prepare):
    site = "<siteinfo><base>https://de.wikipedia.org/wiki/Start</base></siteinfo>"
    page = "<page><title>Köln</title><revision><text>Am [[Rhein]].</text></revision></page>"
    dump = f"mediawiki:{project.file(['<mediawiki>', site, page, '</mediawiki>'])}"
    german, french = "de.wikipedia.org/wiki/Köln", "fr.wikipedia.org/wiki/Rhein"
    corpus = project.corpus(("Köln am Rhein", {"Köln": german, "Rhein": french}))
    for kb in dump, f"jsonl:{prepare(None, dump)}":
        (document,) = project.read(prepare(corpus, kb) / "splits/test.jsonl")
        assert [one["gold"] for one in document["mentions"]] == ["Köln", french]
