"""One spelling for the ids of Wikipedia, DBpedia and Wikidata, so that files agree on an entity."""

import re
from collections.abc import Iterable
from urllib.parse import unquote

from dcabench.linking.data.annotations import Gold
from dcabench.linking.data.formats.lines import canonical

_SITE = r"(?:https?://)?(?:www\.)?(?:(?P<language>[a-z-]{2,12})\.)?"
_PAGE = re.compile(
    _SITE + r"(?:(?:m\.)?wikipedia\.org/wiki|dbpedia\.org/(?:resource|page))/(?P<title>[^#]+).*",
    re.IGNORECASE | re.DOTALL,
)
_ITEM = re.compile(_SITE + r"wikidata\.org/(?:entity|wiki)/(?P<item>Q\d+)/?", re.IGNORECASE)
_NIL = ("NIL", "--NIL--", "--NME--")  # "Nil" and "NME" are pages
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
    # No Wikipedia title may hold a percent escape or a character reference.
    text = unquote(text).replace("&amp;", "&").replace("&quot;", '"')
    title = canonical(text.replace("_", " ")).replace(" ", "_")
    if len(initial := title[:1].upper()) == 1:  # ß has no capital of one letter
        title = initial + title[1:]
    return title if language in _UNMARKED else f"{language}.wikipedia.org/wiki/{title}"


def wikipedia_title(id_: str) -> str:
    """The title, with spaces, for an id that `wikipedia_id` gave."""
    page = _PAGE.fullmatch(id_)
    return (page["title"] if page else id_).replace("_", " ")


def wikipedia_gold(titles: Iterable[str]) -> Gold:
    """The gold ids for these Wikipedia titles, or None if none of them names an entity."""
    ids = (wikipedia_id(one) for one in titles if one.strip() not in _NIL)
    return tuple(dict.fromkeys(filter(None, ids))) or None


def uri_id(uri: str) -> str:
    """The id for any URI. Those of other knowledge bases stay as they are."""
    return wikipedia_id(uri) if _PAGE.fullmatch(uri) or _ITEM.fullmatch(uri) else uri
