"""Any text as ASCII that pdflatex sets without further packages, and the room that it takes."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache

from dcabench.analysis.formatting import one_line

TIE = "\N{NO-BREAK SPACE}"
MINUS = "\N{MINUS SIGN}"


def _table(pairs: str) -> dict[str, str]:
    return {pair[0]: pair[1:] for pair in pairs.split()}


_MATHS = _table(
    "αalpha βbeta γgamma δdelta εvarepsilon ζzeta ηeta θtheta ιiota κkappa λlambda μmu νnu ξxi "  # noqa: RUF001
    "πpi ρrho ςvarsigma σsigma τtau υupsilon φvarphi χchi ψpsi ωomega ΓGamma ΔDelta ΘTheta "  # noqa: RUF001
    "ΛLambda ΞXi ΠPi ΣSigma ΦPhi ΨPsi ΩOmega ≥geq ≤leq ≠neq ≈approx ±pm ×times ÷div ·cdot "
    "→rightarrow ←leftarrow ∞infty √surd ∈in †dagger"
)
_LETTERS = _table("ßss æae ÆAE œoe ŒOE øo ØO łl ŁL ıi …dots –textendash —textemdash")  # noqa: RUF001
_QUOTES = _table("“`` ”'' \"'' ‘` ’'")  # noqa: RUF001
_ACCENTS = _table("\u0300` \u0301' \u0302^ \u0303~ \u0304= \u0306u \u0307. \u0308\" \u030ar")
_ACCENTS |= _table("\u030bH \u030cv \u0327c")
_COMMANDS = (
    {letter: f"\\{letter}" for letter in "&%$#_{}"}
    | {letter: f"{{{letter}}}" for letter in "[]*`"}  # special after \\, or part of a ligature
    | {letter: f"{{{form}}}" for letter, form in _QUOTES.items()}
    | {letter: f"$\\{name}$" for letter, name in _MATHS.items()}
    | {letter: f"\\{name}{{}}" for letter, name in _LETTERS.items()}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "²": "$^2$",
        "³": "$^3$",
        TIE: "~",
        MINUS: "$-$",
    }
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
    if letter in _COMMANDS or letter.isascii():
        return _COMMANDS.get(letter, letter)
    base, *marks = list(unicodedata.normalize("NFD", letter))
    if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
    return None
