"""`--kb mediawiki`: a dump's articles, redirects and links, as a stream of entities to merge."""

from collections.abc import Container, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from dcabench.linking.data.annotations import Irregularities, KnowledgeFile
from dcabench.linking.data.formats.mediawiki import Dump, Page
from dcabench.linking.data.formats.wikitext import Wiki, is_disambiguation, without_qualifier
from dcabench.linking.data.text import Entity

DESCRIPTION_WORDS = 40
MAX_DESCRIPTION_CHARACTERS = 400  # some languages do not space their words


def read_kb(path: Path, irregularities: Irregularities) -> KnowledgeFile:
    with closing(Dump(path)) as dump:
        return KnowledgeFile(
            entities=_entities(path, ()), origin=dump.name, leaving_out=partial(_entities, path)
        )


def _entities(path: Path, left_out: Container[str]) -> Iterator[Entity]:
    dump = Dump(path)
    for page in dump.pages():
        if page.redirect is not None:
            yield Entity(page.redirect, _title(page.redirect), redirects=(page.id,))
        else:
            yield from _article(dump.wiki, page, counts=page.id not in left_out)


def _article(wiki: Wiki, page: Page, counts: bool) -> Iterator[Entity]:
    """The article and, if it `counts`, one count for each of its targets and their anchors."""
    title = _title(page.id)
    targets = wiki.anchors(page.source) if counts else {}
    targets.pop(page.id, None)
    if is_disambiguation(page.id, page.source):
        # It is about nothing itself, and says what its title may mean.
        yield Entity(page.id, title)
        for target in wiki.listed(page.source) & targets.keys():
            targets[target][without_qualifier(title)] = None
    else:
        yield Entity(page.id, title, _description(wiki, page), links=tuple(targets))
    for target, anchors in targets.items():
        once = (1,) * len(anchors)
        yield Entity(target, _title(target), "", tuple(anchors), popularity=1, alias_counts=once)


def _title(id_: str) -> str:
    return id_.replace("_", " ")


def _description(wiki: Wiki, page: Page) -> str:
    words: list[str] = []
    for paragraph, _ in wiki.paragraphs(page.source):
        words += paragraph.split()
        if len(words) >= DESCRIPTION_WORDS:
            break
    return " ".join(words[:DESCRIPTION_WORDS])[:MAX_DESCRIPTION_CHARACTERS].rstrip()
