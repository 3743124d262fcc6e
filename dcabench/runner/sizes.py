"""Parses the size lists of `--candidates` and `--mentions`, and amounts with units."""

import re
from collections.abc import Iterable
from contextlib import suppress

from dcabench.core.errors import UsageError

Spec = str | int | Iterable[int]
MOST_POINTS = 10_000
_EVENLY = 7
_FORMS = "20, 5,8,35, 5..35, 5..35:5 (a step) or 10..320:x2 (a factor)"
_PART = re.compile(
    r"""\s* (?P<low>\d{1,12}) \s*
    (?: \.\. \s* (?P<high>\d{1,12}) \s*
        (?: : \s* (?: (?P<step>\d{1,12}) | [x×] \s* (?P<factor>\d{1,12}(?:\.\d+)?) ) \s* )?
    )?""",
    re.VERBOSE | re.IGNORECASE,
)
_BYTES = re.compile(r"\s*(\d{1,15}(?:\.\d*)?|\.\d+)\s*(?:([kmgt])(i?b?)|b)?\s*", re.IGNORECASE)
_UNITS = "kmgt"
_SECONDS = {"": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}


def parse_bytes(given: int | str, flag: str) -> int:
    """Parse a size into bytes. GiB and a bare G are powers of 1,024, as in Slurm; GB of 1,000."""
    if match := _BYTES.fullmatch(str(given).lower()):
        number, unit, kind = match.groups()
        base = 1000 if kind == "b" else 1024
        size: int = round(float(number) * base ** (1 + _UNITS.index(unit) if unit else 0))
        if size >= 2**20:
            return size
    raise UsageError(f"bad {flag} {given!r}; valid: 1MiB or more, as in 512MiB, 1.5GiB or 8GB")


def parse_margin(given: float | str) -> float:
    """Parse `--margin` into percent. The % sign is optional."""
    with suppress(ValueError):
        if 0.1 <= (percent := float(str(given).strip(" ±%"))) <= 100:
            return percent
    raise UsageError(f"bad --margin {given!r}; valid: 0.1% to 100%, as in 2%")


def parse_duration(given: float | str, flag: str) -> float:
    """Parse a duration such as "5min" into seconds. A bare number is seconds."""
    match = re.fullmatch(r"\s*(\d{1,8}(?:\.\d*)?|\.\d+)\s*([a-z]*)\s*", str(given).lower())
    if match and (seconds := float(match[1]) * _SECONDS.get(match[2], 0)) >= 1:
        return seconds
    raise UsageError(f"bad {flag} {given!r}; valid: 1s or more, as in 90s, 5min or 2h")


def bytes_in_words(size: int) -> str:
    return f"{size / 2**30:.4g} GiB" if size >= 2**30 else f"{size / 2**20:.4g} MiB"


def parse_sizes(spec: Spec, flag: str, most: int) -> list[int]:
    """Parse a list or range of sizes into distinct, rising values from 1 to `most`."""
    text = (
        ",".join(map(str, spec))
        if isinstance(spec, Iterable) and not isinstance(spec, str)
        else str(spec)
    )
    sizes: set[int] = set()
    for part in text.strip().removesuffix(",").split(","):
        try:
            sizes.update(_expand(part, most))
        except ValueError as error:
            raise UsageError(f"bad {flag} {text!r}; {error}") from None
    return sorted(sizes)


def _expand(part: str, most: int) -> Iterable[int]:
    match = _PART.fullmatch(part)
    if not match:
        raise ValueError(f"valid forms: {_FORMS}")
    low, high = int(match["low"]), int(match["high"] or match["low"])
    if low > high:
        raise ValueError(f"a range must rise, as in {high}..{low}")
    if low < 1 or high > most:
        raise ValueError(f"valid: 1 to {most:,}")
    if match["step"]:
        if int(match["step"]) < 1:
            raise ValueError("a step must be at least 1")
        return range(low, high + 1, int(match["step"]))
    if match["factor"]:
        factor = float(match["factor"])
        if factor < 1.01:
            raise ValueError("a factor must be at least 1.01")
        sizes: list[int] = []
        while (size := round(low * factor ** len(sizes))) <= high:
            sizes.append(size)
        return sizes
    return [round(low + (high - low) * step / (_EVENLY - 1)) for step in range(_EVENLY)]
