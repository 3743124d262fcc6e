"""MediaWiki's XML dumps, streamed: their pages, and `--corpus mediawiki`, a sample of articles."""

from bisect import bisect_left
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import NamedTuple, NoReturn
from xml.parsers import expat

from tqdm import tqdm

from dcabench.core.errors import InputError
from dcabench.linking.data.annotations import (
    MAX_ID_CHARACTERS,
    AnnotatedDocument,
    Annotation,
    CorpusFile,
    Irregularities,
    by_hash,
)
from dcabench.linking.data.formats.files import unpacked, whole_number
from dcabench.linking.data.formats.wikitext import (
    MAX_TITLE_CHARACTERS,
    Wiki,
    is_disambiguation,
    source_of,
)

MAX_ELEMENT_BYTES = 32 << 20  # Wikipedia's own limit on a page is 2 MiB
MAX_DEPTH, MAX_NAMESPACES = 20, 10_000
SPLIT_SIZES = {"train": 1000, "dev": 200, "test": 200}  # at most
ARTICLES_PER_DOCUMENT = 5  # at least, so that the others can give a knowledge base its counts
DOCUMENT_CHARACTERS = 3000  # a document ends with the paragraph that reaches this
MAX_DOCUMENT_CHARACTERS = 6000

_CHUNK_BYTES = 1 << 18
_FIELDS = {
    "siteinfo": ("sitename", "dbname", "base", "case"),
    "namespaces": ("namespace",),
    "page": ("title", "ns"),
    "revision": ("timestamp", "model", "text"),
}


class Page(NamedTuple):
    """An article or a redirect."""

    id: str
    source: str  # see `source_of`; empty for a redirect
    redirect: str | None  # the id of its target


class Dump:
    """One pass over a dump. Its header is read at once, and gives `name` and `wiki`."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():  # a dump is opened more than once
            raise InputError(path, "is not a file; give one dump, and no folder or pipe")
        self._path = path
        self._parser = expat.ParserCreate()
        self._parser.buffer_text, self._parser.buffer_size = True, _CHUNK_BYTES
        self._parser.StartElementHandler = self._start
        self._parser.EndElementHandler = self._end
        self._parser.EntityDeclHandler = self._refuse_entity
        self._open: list[str] = []  # elements
        self._last_tag = 0  # in bytes
        self._text: list[str] = []
        self._fields: dict[str, dict[str, str]] = {parent: {} for parent in _FIELDS}
        self._latest: dict[str, str] = {}  # the page's newest revision so far
        self._namespaces: list[tuple[str, int]] = []
        self._language, self._namespace_key = "", ""
        self._ready: deque[Page] = deque()
        self._has_pages = self._has_text = False
        self.name, self.wiki = "", Wiki()
        self._steps = self._parse()
        for _ in self._steps:
            if self._has_pages:
                break

    def close(self) -> None:
        self._steps.close()

    def pages(self) -> Iterator[Page]:
        """The pages of the main namespace, each in its newest revision."""
        with closing(self):
            for _ in chain([None], self._steps):  # the header's chunk may have held pages
                while self._ready:
                    yield self._ready.popleft()
        if not self._has_text:
            raise InputError(self._path, "holds no article with text; give a pages-articles dump")

    def _parse(self) -> Generator[None, None, None]:
        """Parse a chunk at each step."""
        try:
            for chunk, size in self._chunks():
                self._parser.Parse(chunk)
                if size - self._last_tag > MAX_ELEMENT_BYTES:
                    self._fail(f"an element is past the limit of {MAX_ELEMENT_BYTES >> 20} MiB")
                yield
        except expat.ExpatError as error:
            problem = f"not valid XML: {expat.ErrorString(error.code)}"
            if not self._last_tag and not self._open:
                problem += "; give a MediaWiki dump, named .gz or .bz2 if it is compressed"
            raise InputError(self._path, problem, error.lineno) from None
        except InputError:
            raise
        except (LookupError, ValueError) as error:  # an encoding that the parser lacks
            self._fail(f"{error}; save the file as UTF-8")
        try:
            self._parser.Parse(b"", True)
        except expat.ExpatError:
            self._fail("ends before </mediawiki>, so it is cut short; download it again")
        yield

    def _chunks(self) -> Iterator[tuple[bytes, int]]:
        """Each chunk, and the bytes up to its end."""
        try:
            with unpacked(self._path) as file:
                while chunk := file.read1(_CHUNK_BYTES):
                    yield chunk, file.tell()
        except InputError as error:
            self._fail(error.args[1])

    def _fail(self, problem: str) -> NoReturn:
        raise InputError(self._path, problem, self._parser.CurrentLineNumber) from None

    def _refuse_entity(self, *declaration: object) -> NoReturn:
        self._fail("declares XML entities, which are not read; remove them")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._last_tag = self._parser.CurrentByteIndex
        if not self._open:
            if tag != "mediawiki":
                self._fail(f"not a MediaWiki dump: it starts with <{tag[:40]}>, not <mediawiki>")
            self._language = attributes.get("xml:lang", "")
        elif len(self._open) == MAX_DEPTH:
            self._fail(f"elements are nested past the limit of {MAX_DEPTH}")
        elif self._parser.CharacterDataHandler is not None:
            self._fail(f"<{self._open[-1]}> holds the tag <{tag[:40]}>; write < as &lt;")
        elif tag in _FIELDS.get(self._open[-1], ()):
            self._parser.CharacterDataHandler = self._text.append
            self._namespace_key = attributes.get("key", "")
        elif tag == "redirect":
            self._fields["page"][tag] = attributes.get("title", "")
        elif tag == "page" and not self._has_pages:
            self._read_header()
        self._open.append(tag)

    def _end(self, tag: str) -> None:
        self._open.pop()
        if self._parser.CharacterDataHandler is not None:
            self._parser.CharacterDataHandler = None
            self._fields[self._open[-1]][tag] = text = "".join(self._text)
            self._text.clear()
            if tag == "namespace" and text.strip():
                self._add_namespace(text)
        elif tag == "revision":
            revision, self._fields[tag] = self._fields[tag], {}
            if revision.get("timestamp", "") >= self._latest.get("timestamp", ""):
                self._latest = revision
        elif tag == "page":
            self._add_page(self._fields[tag], self._latest)
            self._fields[tag], self._latest = {}, {}

    def _add_namespace(self, name: str) -> None:
        if (key := whole_number(self._namespace_key)) is None:
            self._fail(f"the namespace {name[:40]!r} has no number for a key")
        if len(self._namespaces) == MAX_NAMESPACES:
            self._fail(f"more than the limit of {MAX_NAMESPACES:,} namespaces")
        self._namespaces.append((name, key))

    def _read_header(self) -> None:
        site = {name: text.strip() for name, text in self._fields["siteinfo"].items()}
        host = site.get("base", "").partition("//")[2].partition("/")[0]
        self.name = host or site.get("dbname") or site.get("sitename") or "MediaWiki"
        self.wiki = Wiki(self._namespaces, site.get("case") != "case-sensitive", self._language)
        self._has_pages = True

    def _add_page(self, page: dict[str, str], revision: dict[str, str]) -> None:
        title, text = page.get("title", "").strip(), revision.get("text", "")
        if page["ns"].strip() != "0" if "ns" in page else self.wiki.has_namespace(title):
            return
        if revision.get("model", "wikitext").strip() != "wikitext":
            return
        if len(title) > MAX_TITLE_CHARACTERS or not (id_ := self.wiki.page_id(title)):
            self._fail(f"a page needs a <title> of 1 to {MAX_TITLE_CHARACTERS} characters")
        if named := page.get("redirect"):
            target: str | None = self.wiki.target(named)
        else:  # older dumps name no target, and the oldest do not mark redirects
            target = self.wiki.redirect(text, is_known=named is not None)
        if target is None:
            self._has_text |= bool(text)
            self._ready.append(Page(id_, source_of(text), None))
        elif target and target != id_:
            self._ready.append(Page(id_, "", target))


def read_corpus(path: Path, irregularities: Irregularities) -> CorpusFile:
    with closing(Dump(path)) as dump:
        origin = dump.name
    splits: dict[str, str] = {}  # by id, of the documents that have been given

    def documents() -> Iterator[AnnotatedDocument]:
        for split, sample in _sample(path).items():
            for document in sample:
                splits[document.id] = split
                yield document

    return CorpusFile(documents=documents(), split_of=splits.__getitem__, origin=origin)


def _sample(path: Path) -> dict[str, list[AnnotatedDocument]]:
    """A title's hash names its split, and each split keeps the articles of the lowest hashes.

    So a page that is tested on in one dump is not trained on in another of the same wiki.
    """
    dump, total, articles = Dump(path), sum(SPLIT_SIZES.values()), 0
    slots = [split for split, size in SPLIT_SIZES.items() for _ in range(size)]
    kept: dict[str, list[tuple[bytes, AnnotatedDocument]]] = {split: [] for split in SPLIT_SIZES}
    for page in tqdm(dump.pages(), path.name, unit=" pages", leave=False, disable=None, delay=2):
        if "[[" not in page.source:
            continue
        articles += 1
        digest = by_hash(page.id)
        split = slots[int.from_bytes(digest[-8:]) % total]
        lowest = kept[split]
        at = bisect_left(lowest, digest, key=lambda pair: pair[0])
        is_new = at == len(lowest) or lowest[at][0] != digest
        if at < SPLIT_SIZES[split] and is_new and (document := _document(dump.wiki, page)):
            lowest.insert(at, (digest, document))
            del lowest[SPLIT_SIZES[split] :]
    if not any(kept.values()):
        raise InputError(path, "holds no article with a link in its running text")
    for lowest in kept.values():  # among few pages, a split's hashes may not occur
        if not lowest and len(largest := max(kept.values(), key=len)) > 1:
            lowest.append(largest.pop())
    share = articles / (total * ARTICLES_PER_DOCUMENT)
    return {
        split: [document for _, document in lowest[: max(int(share * SPLIT_SIZES[split]), 1)]]
        for split, lowest in kept.items()
    }


def _document(wiki: Wiki, page: Page) -> AnnotatedDocument | None:
    """The start of an article, if that has a link."""
    if len(page.id) > MAX_ID_CHARACTERS or is_disambiguation(page.id, page.source):
        return None
    text, annotations = "", []
    for paragraph, links in wiki.paragraphs(page.source):
        text += "\n" if text else ""
        annotations += [
            Annotation(len(text) + start, len(text) + end, (target,))
            for start, end, target in links
            if target != page.id and len(text) + end <= MAX_DOCUMENT_CHARACTERS
        ]
        text += paragraph
        if len(text) >= DOCUMENT_CHARACTERS:
            break
    if not annotations:
        return None
    return AnnotatedDocument(page.id, text[:MAX_DOCUMENT_CHARACTERS], tuple(annotations))
