"""One spelling for the ids of Wikipedia, DBpedia and Wikidata, so that files agree on an entity."""

import html
import re
from collections.abc import Iterable
from urllib.parse import unquote

from dcabench.linking.data.annotations import Gold
from dcabench.linking.data.names import canonical

OMIM = "OMIM"  # the id space of a disease's bare number

_SITE = r"(?:https?://)?(?:www\.)?(?:(?P<language>[a-z-]{2,12})\.)?"
_PAGE = re.compile(
    _SITE + r"(?:(?:m\.)?wikipedia\.org/wiki|dbpedia\.org/(?:resource|page))/(?P<title>[^#]+).*",
    re.IGNORECASE | re.DOTALL,
)
_ITEM = re.compile(_SITE + r"wikidata\.org/(?:entity|wiki)/(?P<item>Q\d+)/?", re.IGNORECASE)
# "Nil" and "NME" are pages.
_NIL = re.compile(r"NIL[-_]?\d*|<NIL>|\*null\*|(?i:--(?:NIL|NME|OOKB)--|notInWiki|NotInLexico)")
_NIL_IN_URI = re.compile(r"nil[-_]?\d*|-*NIL-*|(?i:unknown_entity)")
_CHARACTER_REFERENCE = re.compile(r"&#?\w{1,32};")
_UTF16_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4})+")
# Hosts whose names need no language: two of DBpedia's follow English Wikipedia and Wikidata.
_UNMARKED = ("en", "live", "wikidata")


def wikipedia_id(text: str) -> str:
    """The id for a Wikipedia title, or for an address at Wikipedia, DBpedia or Wikidata.

    English: `New_York_City`. Another language: `de.wikipedia.org/wiki/Köln`. Wikidata: `Q42`.
    """
    text, language = text.strip(), "en"
    if item := _ITEM.fullmatch(text):
        return item["item"].upper()
    while page := _PAGE.fullmatch(text):  # some corpora repeat the prefix
        text, language = page["title"], (page["language"] or "en").lower()
    title = title_id(text)
    return title if language in _UNMARKED else f"{language}.wikipedia.org/wiki/{title}"


def title_id(title: str, capital: bool = True) -> str:
    """A wiki page's title as an id: unescaped, with `_` for a space, and a `capital` first."""
    if "%" in title or "&" in title or "\\" in title:
        title = _unescaped(title)
    title = canonical(title.replace("_", " ")).replace(" ", "_")
    initial = title[:1].title()  # unlike `upper`, it leaves Georgian as it is
    return initial + title[1:] if capital and len(initial) == 1 else title  # ß would become Ss


def wikipedia_title(id_: str) -> str:
    """The title, with spaces, for an id that `wikipedia_id` gave."""
    page = _PAGE.fullmatch(id_)
    return (page["title"] if page else id_).replace("_", " ")


def wikipedia_gold(titles: Iterable[str]) -> Gold:
    """The gold ids for these Wikipedia titles, or None if none of them names an entity."""
    ids = (wikipedia_id(one) for one in titles if not is_nil(one))
    return tuple(dict.fromkeys(filter(None, ids))) or None


def uri_id(uri: str) -> str:
    """The id for any URI. Those of other knowledge bases stay as they are."""
    return wikipedia_id(uri) if is_wiki(uri) else uri.strip()


def is_wiki(uri: str) -> bool:
    """Whether a URI names a page or item of Wikipedia, DBpedia or Wikidata."""
    return bool(_PAGE.fullmatch(uri.strip()) or _ITEM.fullmatch(uri.strip()))


def is_nil(name: str) -> bool:
    """Whether a title, id or URI is one of the ways to say that a mention has no entity."""
    name = name.strip()
    if page := _PAGE.fullmatch(name):
        return bool(_NIL.fullmatch(page["title"].partition("/")[0]))
    if ":" not in name:
        return bool(_NIL.fullmatch(name))
    return any(_NIL.fullmatch(one) or _NIL_IN_URI.fullmatch(one) for one in re.split("[/#:]", name))


def _unescaped(title: str) -> str:
    """Undo the escapes of URLs, XML and Java, none of which a Wikipedia title may hold."""
    while (plain := unquote(title, errors="backslashreplace")) != title:  # some escape twice
        title = plain
    title = _CHARACTER_REFERENCE.sub(lambda found: html.unescape(found[0]), title)
    return _UTF16_ESCAPES.sub(_from_utf16, title)


def _from_utf16(escapes: re.Match[str]) -> str:
    return bytes.fromhex(escapes[0].replace("\\u", "")).decode("utf-16-be", "replace")
