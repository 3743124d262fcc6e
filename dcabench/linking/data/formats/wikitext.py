"""MediaWiki's markup: a page's links, and its running text. Templates are not expanded.

Every step takes time in proportion to the text, however its brackets and tags are unbalanced.
"""

import html
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from dcabench.linking.data.formats.entity_ids import title_id
from dcabench.linking.data.names import canonical

MAX_ANCHOR_CHARACTERS = 100
MAX_TITLE_CHARACTERS = 255

FILE, CATEGORY = 6, 14  # the keys of these namespaces, on every wiki
# A dump's header gives the wiki's own names for its namespaces, but not these, which also work.
_STANDARD_NAMESPACES = {"file": FILE, "image": FILE, "category": CATEGORY}
_OTHER_PREFIXES = re.compile(
    r"(?:user|project|file|image|mediawiki|template|help|category) talk"
    r"|media|special|talk|user|project|mediawiki|template|help|wp|wt"
    # Nor does it list the other wikis that a link may name.
    r"|[bcdmnqsvw]|mw|meta|commons|species|voy|wmf|foundation|wikt|wiktionary|https?"
    r"|wiki(?:books|data|media|news|pedia|quote|source|species|versity|voyage)"
)
_LANGUAGE = re.compile(r"[a-z]{3}|[a-z]{2,3}(?:-[a-z]+)+|simple")
_TWO_LETTER_LANGUAGE = re.compile(  # of ISO 639-1
    "a[abfkmnrsvyz]|b[aeghimnors]|c[aehorsuvy]|d[aevz]|e[elnostu]|f[afijory]|g[adlnuv]|h[aeiortuyz]"
    "|i[adegikostu]|j[av]|k[agijklmnorsuvwy]|l[abginotv]|m[ghiklnorsty]|n[abeglnorvy]|o[cmrs]"
    "|p[ailst]|qu|r[mnouw]|s[acdeghiklmnoqrstuvw]|t[aeghiklnorstwy]|u[gkrz]|v[eio]|w[ao]|xh|y[io]"
    "|z[ahu]"
)
_MEDIA_FILE = re.compile(r"(?i)\.(?:jpe?g|png|gif|svg|tiff?|web[mp]|og[agv]|pdf|djvu)$")
_DOTTED_CAPITAL_I = ("az", "kaa", "kk", "tr")

# Stands where markup was, so that letters after it join no link. XML cannot hold this character.
_GAP = "\0"

_TAG_END = r"(?:\s[^<>]*+|/)?>"
_NOT_WIKITEXT = re.compile(
    r"<!--|<(nowiki|pre|math|chem|ce|source|syntaxhighlight|timeline|score|hiero|graph|mapframe"
    rf"|templatedata|includeonly){_TAG_END}",
    re.IGNORECASE | re.ASCII,
)
_ASIDE = re.compile(rf"<(ref|references|gallery|imagemap){_TAG_END}", re.IGNORECASE | re.ASCII)
_MARKUP_CHARACTER = re.compile(r"[][{}<>|'=*:!_]|(?<!&)#")

# In these two, an empty group marks an opening bracket. A group around it would slow the search.
_TEMPLATE = re.compile(r"\{\{()|\}\}")
_TABLE = re.compile(rf"\n[ \t:\0]*+\{{\|()|\n[ \t\0]*+\|\}}|<(?i:table){_TAG_END}()|</(?i:table)>")

# Letters that join the link before them: small ones, and Hebrew, Arabic and Indic ones.
_SMALL_LETTERS = "".join(filter(str.islower, map(chr, range(0x2000))))
_TRAIL = f"[{_SMALL_LETTERS}\u05d0-\u05ea\u0621-\u064a\u0900-\u0963\u0970-\u0dff]*+"
_LINK = re.compile(rf"\[\[([^][{{}}<>|\n]{{1,1000}}+)(\|(?:[^][]++|\[[^][]*+\])*+)?\]\]({_TRAIL})")
_PREFIXED_LINK = re.compile(
    r"\[\[([^][|:]++:[^][|]*+)(?:[^][]++|\[\[[^][]*+\]\]|\[[^][]*+\])*+\]\]"
)
_WEB_LINK = re.compile(r"\[(?:https?:|ftp:)?//[^][\s]*+((?:[^][]++|\[\[[^][]*+\]\])*+)\]")
_QUALIFIER = re.compile(r" ?[(\uff08][^()]*[)\uff09]$|, .*")

_PARAGRAPH = re.compile(r"^(?:[*#:;=|!]|\{\|).*|(?:^(?![*#:;=|!]|\{\|).+\n?)++", re.MULTILINE)
# A heading, what is left of a table without an end, or a note in italics such as "For other uses".
_NOT_PROSE = re.compile(r"[=|!]|[\s\0:]*+\{\||:++\s*+''(?!')")
_LEAD_IN = re.compile(r"[*#:;]*+")
_QUOTES = re.compile(r"''+")
_LINE_BREAK = re.compile(rf"(?i)</?(?:br|hr|p|div|li|d[dt]|blockquote|center){_TAG_END}|----+")
_TAG = re.compile(rf"</?[a-zA-Z][a-zA-Z0-9]*+{_TAG_END}|__[^\W\d_a-z]++(?:_[^\W\d_a-z]++){{0,4}}__")
_EMPTIED = re.compile(r"\((?=[ ,;]*+\0)[ ,;\0]*+(\))?")  # brackets that began with a template
_CHARACTER_REFERENCE = re.compile(r"&#?\w{1,32};")
_SPACES = re.compile(r"\s+")

_REDIRECT = re.compile(
    r"\s*+[#\uff03](?:(?i:redirect)\s*+:?\s*+(?=\[\[)"
    # Each language has a word of its own, so this must not be the start of a numbered list.
    r"|[^][\s:]++\s*+:?\s*+(?=\[\[[^][]++\]\][ \t]*+(?:$|\n(?!#)|\{\{|\[\[)))"
)
_DISAMBIGUATION = re.compile(
    r"\{\{\s*+(?:[\w -]{0,30}disambig(?:ua|uation)?|disamb|dab|hndis|geodis|dp|begriffsklärung"
    r"|homonymie|desambigua\w{1,5}|förgrening|ujednoznacznienie|неоднозначность|aimai|消歧[义義])"
    r"\s*+[|}]",
    re.IGNORECASE,
)
_LISTED_LINK = re.compile(rf"^[*#]++[ '\"]*+{_LINK.pattern}", re.MULTILINE)


class Link(NamedTuple):
    start: int  # in characters
    end: int
    target: str


class Wiki:
    """Reads wikitext by one wiki's rules for titles. Links to anything but articles are ignored."""

    def __init__(
        self, namespaces: Iterable[tuple[str, int]] = (), capitals: bool = True, language: str = ""
    ) -> None:
        """`namespaces` are names and keys. With `capitals`, every title starts with one."""
        self._namespaces = _STANDARD_NAMESPACES | {_key(name): key for name, key in namespaces}
        self._capitals, self._language = capitals, language
        self.target = lru_cache(maxsize=1 << 16)(self._target)

    def page_id(self, title: str) -> str:
        if self._capitals and self._language in _DOTTED_CAPITAL_I and title.startswith("i"):
            title = f"İ{title[1:]}"
        return title_id(title, self._capitals)

    def has_namespace(self, title: str) -> bool:
        prefix, colon, _ = title.partition(":")
        return bool(colon) and _key(prefix) in self._namespaces

    def _target(self, written: str) -> str:
        """The id of the article that a link names, or "" if it names none."""
        id_ = self.page_id(written := written.strip().removeprefix(":").lstrip())
        id_ = id_.partition("#")[0].rstrip("_")
        if len(id_) > MAX_TITLE_CHARACTERS or _GAP in id_:
            return ""
        return "" if self._leads_away(written.partition("#")[0]) else id_

    def _leads_away(self, written: str) -> bool:
        prefix, colon, rest = written.partition(":")
        if not colon:
            return False
        if self.has_namespace(written) or self._is_unseen(written):
            return True
        # The many prefixes of other sites, such as `doi:`, are written in small letters.
        is_site = prefix.isascii() and prefix.isalpha() and prefix.islower() and rest[:1] != " "
        return is_site or not prefix or bool(_OTHER_PREFIXES.fullmatch(_key(prefix)))

    def _is_unseen(self, written: str) -> bool:
        """Whether a link stands outside the text: a picture, a category or another language."""
        prefix, _, rest = written.strip().partition(":")
        return bool(
            self._namespaces.get(_key(prefix)) in (FILE, CATEGORY)
            or _TWO_LETTER_LANGUAGE.fullmatch(prefix if rest[:1] == " " else prefix.lower())
            or (_LANGUAGE.fullmatch(prefix) and prefix not in ("doi", "voy", "wmf"))
            or _MEDIA_FILE.search(rest.rstrip())  # under an older name of the namespace
        )

    def redirect(self, text: str, is_known: bool = False) -> str | None:
        """A redirect's target, as `target` gives it. None if the page is not a redirect."""
        if not (is_known or _REDIRECT.match(text)):
            return None
        link = _LINK.search(text)
        return self.target(link[1]) if link else ""

    def anchors(self, source: str) -> dict[str, dict[str, None]]:
        """Each target's distinct anchors, also from templates, tables, notes and captions."""
        found: dict[str, dict[str, None]] = {}
        for written, label, trail in _LINK.findall(source):
            if target := self.target(written):
                anchors = found.setdefault(target, {})
                if "{{" not in label and _is_name(anchor := _anchor(written, label, trail)):
                    anchors[anchor] = None
        return found

    def listed(self, source: str) -> set[str]:
        """The targets of the links with which the items of lists start."""
        return {self.target(written) for written, _, _ in _LISTED_LINK.findall(source)}

    def paragraphs(self, source: str) -> Iterator[tuple[str, list[Link]]]:
        """The paragraphs and list items of the running text, each with its links."""
        text = _without_brackets(_without_elements(source, _ASIDE), _TEMPLATE, _GAP)
        text = _without_brackets(f"\n{text}", _TABLE, "\n")
        text = _PREFIXED_LINK.sub(lambda link: _GAP if self._is_unseen(link[1]) else link[0], text)
        for found in _PARAGRAPH.finditer(text):
            if not _NOT_PROSE.match(found[0]):
                paragraph, links = self._paragraph(_LEAD_IN.sub("", found[0], count=1))
                if any(map(str.isalnum, paragraph)):
                    yield paragraph, links

    def _paragraph(self, markup: str) -> tuple[str, list[Link]]:
        markup = _EMPTIED.sub(lambda found: _GAP if found[1] else "(", markup)
        markup = _without_styles(_WEB_LINK.sub(rf"{_GAP}\1{_GAP}", markup))
        parts: list[str] = []
        links, size = [], 0

        def add(part: str) -> None:
            nonlocal size
            if part := part.lstrip() if not parts or parts[-1].endswith(" ") else part:
                parts.append(part)
                size += len(part)

        position = 0
        for link in _LINK.finditer(markup):
            add(_plain(markup[position : link.start()]))
            position = link.end()
            written, label, trail = link.groups("")
            add(" " if label[1:2].isspace() else "")
            add(anchor := _anchor(written, label, trail))
            if _is_name(anchor) and (target := self.target(written)):
                links.append(Link(size - len(anchor), size, target))
            add(" " if label[-1:].isspace() and not trail else "")
        add(_plain(markup[position:]))
        return "".join(parts).rstrip(), links


def source_of(text: str) -> str:
    """A page's wikitext without comments, formulas and code, as `Wiki`'s methods take it."""
    return _without_elements(text, _NOT_WIKITEXT)


def is_disambiguation(title: str, source: str) -> bool:
    """Whether a page lists the meanings of a name, by the templates of the larger Wikipedias."""
    if title.endswith("(disambiguation)") or "__DISAMBIG__" in source:
        return True
    return bool(_DISAMBIGUATION.search(source))


def without_qualifier(title: str) -> str:
    """`Paris` for `Paris (band)` or `Paris, Texas`."""
    return _QUALIFIER.sub("", title, count=1)


def _key(prefix: str) -> str:
    return canonical(prefix.replace("_", " ")).lower()


def _is_name(anchor: str) -> bool:
    return 0 < len(anchor) <= MAX_ANCHOR_CHARACTERS


def _anchor(written: str, label: str, trail: str) -> str:
    """The text that a link shows. `label` includes its bar."""
    if len(label) > 1:
        text = label[1:]
    else:
        text = _plain(written).strip().removeprefix(":").replace("_", " ")
        text = text.partition("#")[0] or text[1:]
        text = without_qualifier(text) if label else text
    if "''" in text or "<" in text:
        text = _without_styles(text)
    return canonical((_plain(text) if "&" in text or _GAP in text else text) + trail)


def _plain(text: str) -> str:
    text = _CHARACTER_REFERENCE.sub(lambda found: html.unescape(found[0]), text)
    return _SPACES.sub(" ", text.replace(_GAP, ""))


def _without_styles(text: str) -> str:
    """Remove bold, italics, HTML tags and switches such as `__NOTOC__`."""
    runs = [len(run) for run in _QUOTES.findall(text)]
    italics, bolds = sum(run not in (3, 4) for run in runs), sum(run > 2 for run in runs)
    if italics % 2 and bolds % 2:  # an apostrophe beside italics, as in l'''Avare''
        text = re.sub(r"(?<=[^\s'])'''(?!')", "&#39;''", text, count=1)
    text = _QUOTES.sub(lambda run: f"'{_GAP}" if len(run[0]) == 4 else _GAP, text)
    return _TAG.sub(_GAP, _LINE_BREAK.sub(" ", text))


def _without_elements(text: str, opening: re.Pattern[str]) -> str:
    """Remove the elements that `opening` finds, except that `<nowiki>` leaves its text, escaped."""
    parts, position, unclosed = [], 0, set()
    while tag := opening.search(text, position):
        parts.append(text[position : tag.start()])
        position = tag.end()
        if tag[1] is None:  # a comment, which without an end runs to the page's
            end = text.find("-->", position)
            position = len(text) if end < 0 else end + len("-->")
            continue
        parts.append(_GAP)
        if tag[0].endswith("/>") or (name := tag[1].lower()) in unclosed:
            continue
        if closing := re.compile(rf"</{name}\s*>", re.IGNORECASE).search(text, position):
            if name == "nowiki":
                literal = text[position : closing.start()]
                parts.append(_MARKUP_CHARACTER.sub(lambda one: f"&#{ord(one[0])};", literal))
            position = closing.end()
        else:
            unclosed.add(name)
    return "".join([*parts, text[position:]])


def _without_brackets(text: str, brackets: re.Pattern[str], gap: str) -> str:
    """Put `gap` for each pair of brackets and what it holds. A bracket without a partner stays."""
    parts, position = [], 0
    opened = []  # for each open bracket, the number of parts before it
    for bracket in brackets.finditer(text):
        parts.append(text[position : bracket.start()])
        position = bracket.start()
        if bracket.lastindex:
            opened.append(len(parts))
        elif opened:
            parts[opened.pop() :] = [gap]
            position = bracket.end()
    return "".join([*parts, text[position:]])
