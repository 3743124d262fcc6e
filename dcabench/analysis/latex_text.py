"""Any text as ASCII that pdflatex sets without further packages, and the room that it takes."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache

from pylatexenc.latexencode import unicode_to_latex

from dcabench.analysis.formatting import one_line

TIE = "\N{NO-BREAK SPACE}"
MINUS = "\N{MINUS SIGN}"


# Half of pylatexenc's commands need a package or another font encoding. These letters' do not.
_NO_PACKAGE = re.compile(
    "(?![«»ÐÞðþĄąĐđĘęĮįŉŊŋŲųΐ\N{SOFT HYPHEN}])"
    "[\x00-\u017f\u0386-\u03ce–—‘’“”†‡•…‰′€™←↑→↓↔⇒⇔∀∂∃∈∉∑√∝∞∩∪≈≠≡≤≥≪≫]"  # noqa: RUF001
)
_OWN_COMMANDS = {
    **{letter: f"{{{letter}}}" for letter in "[]*`"},  # special after \\, or part of a ligature
    "|": r"\textbar{}",
    '"': "{''}",
    # Frequent in our tables, whose source should stay easy to edit.
    "±": r"$\pm$",
    "×": r"$\times$",
    MINUS: "$-$",
}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)
# In em, rounded up from Computer Modern at 9 points. Times is narrower.
_WIDTHS = {
    letter: ems
    for letters, ems in (
        ("il.,:;!'`|[]", 0.29),
        (f"fj- {TIE}", 0.35),
        ("rst()I", 0.41),
        ("cez", 0.46),
        ('0123456789ago/*$"{}\\^~?_J', 0.53),
        ("bdhnpukqvxyS", 0.58),
        (f"wABCDEFGHKLNOPQRTUVXYZ&+=<>@{MINUS}±", 0.81),
        ("m%#", 0.86),
    )
    for letter in letters
}
_WIDEST = 1.25


def settable(text: str) -> str:
    """One line. A letter that pdflatex lacks is spelt more plainly, or else as its code point."""
    letters = unicodedata.normalize("NFC", one_line(text))
    return "".join(map(_plainer, letters))


def escape(text: str) -> str:
    """For `settable` text."""
    # The second step keeps two hyphens from becoming a dash, and braces what booktabs would read.
    escaped = re.sub(r"-(?=-)", "-{}", "".join(_command(letter) or "" for letter in text))
    return f"{{}}{escaped}" if escaped.startswith("(") else escaped


@cache  # laying out a table asks for each cell's many times
def width(text: str) -> float:
    """In em, for `settable` text."""
    return sum(_WIDTHS.get(letter, _WIDEST) for letter in text)


def breakable(text: str, ems: float) -> str:
    """Escaped, with leave to break any word that is wider than this."""
    words = (r"\allowbreak{}".join(map(escape, _pieces(word, ems))) for word in text.split(" "))
    return " ".join(words).replace(" {}(", " (")


def wrap(text: str, ems: float) -> list[str]:
    """The lines that `breakable` text takes at most. Joined, they give the text again."""
    lines = [""]
    for word in text.split(" "):
        for piece in _pieces(word, ems):
            if lines[-1] and width(lines[-1] + piece) > ems:
                lines.append("")
            lines[-1] += piece
        lines[-1] += " "
    return [*lines[:-1], lines[-1][:-1]]


def _pieces(word: str, ems: float) -> Iterator[str]:
    """A word that is too wide breaks after punctuation, and failing that anywhere."""
    if width(word) <= ems:
        yield word
        return
    for part in re.split(r"(?<=[-_=/,.\]])(?=.)", word):
        piece = ""
        for letter in part:
            if piece and width(piece + letter) > ems:
                yield piece
                piece = ""
            piece += letter
        yield piece


def _plainer(letter: str) -> str:
    for form in (letter, unicodedata.normalize("NFKC", letter)):
        if all(map(_command, form)):
            return form
    return f"[U+{ord(letter):04X}]"


@cache
def _command(letter: str) -> str | None:
    """What sets a letter, or None if pdflatex needs a package for it."""
    if letter in _OWN_COMMANDS:
        return _OWN_COMMANDS[letter]
    if _NO_PACKAGE.match(letter):
        command: str = unicode_to_latex(letter, unknown_char_warning=False)
        if command.isascii():
            return command
    # pylatexenc lacks rarer accented letters, such as those of Pinyin and Welsh.
    base, *marks = list(unicodedata.normalize("NFD", letter))
    if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
    return None
