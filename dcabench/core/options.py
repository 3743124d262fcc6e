"""A command's options, declared once as a dataclass, and the parsers of their values.

    @dataclass(frozen=True, kw_only=True)
    class Mine(Options):
        threads: int = option(1, "CPU threads", parse=whole(1, 1024), metavar="N")

Each field is a flag (`cli.run_command`) and a keyword (`takes`). A parser gets a value as typed or
as passed from Python, with the flag's name for its message. It must accept its own result.
"""

import inspect
import math
import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import MISSING, dataclass, field, fields
from functools import partial, wraps
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypeVar

from dcabench.core.errors import UsageError, unknown
from dcabench.core.plugins import names_class
from dcabench.core.privacy import public_text
from dcabench.core.settings import parse_assignments

Parse = Callable[[Any, str], Any]
Result = TypeVar("Result")
Chosen = TypeVar("Chosen", bound="Options")

# How a command line gives the value. "words" joins what the shell split, as in `5, 8, 35`; "list"
# keeps the words apart; "repeated" collects one word a flag; "keyword" is for Python alone.
Form = Literal[
    "value", "words", "list", "repeated", "switch", "positional", "positionals", "keyword"
]

MOST_CANDIDATES, MOST_MENTIONS, MOST_DOCUMENTS = 10_000, 100_000, 100_000


def as_typed(value: Any) -> list[str]:
    return [",".join(map(str, value)) if isinstance(value, list) else str(value)]


@dataclass(frozen=True, slots=True, kw_only=True)
class Option:
    help: str
    parse: Parse | None = None
    metavar: str | None = None
    form: Form = "value"
    flags: tuple[str, ...] = ()  # by default the field's name, with dashes
    # Writes the value into a stored command, once for each word returned. None leaves it out.
    stored: Callable[[Any], list[str]] | None = as_typed
    fixed: bool = False  # it must stay the same when stored work is resumed


def option(default: Any = MISSING, help: str = "", **declared: Any) -> Any:
    """Declare a field of `Options`. The keywords are those of `Option`."""
    found = Option(help=help, **declared)
    by_name = not found.form.startswith("positional")
    return field(default=default, kw_only=by_name, metadata={"option": found})


@dataclass(frozen=True, kw_only=True)
class Options:
    """The base of commands' options. It parses every value; None stands for the default."""

    def __post_init__(self) -> None:
        for name, flag, default, declared in self.declarations():
            value = getattr(self, name)
            if value is None and default is not MISSING:
                value = default
            if value is not None and declared.parse:
                value = declared.parse(value, flag)
            object.__setattr__(self, name, value)

    @classmethod
    def declarations(cls) -> Iterator[tuple[str, str, Any, Option]]:
        """Yield each option's name, flag, default and declaration."""
        for one in fields(cls):
            declared: Option = one.metadata["option"]
            flag = declared.flags[0] if declared.flags else f"--{one.name.replace('_', '-')}"
            if declared.form.startswith("positional"):
                flag = declared.metavar or one.name.upper()
            yield one.name, flag, one.default, declared

    def command(self, program: str) -> str:
        """The command line that gives these options again, as far as they may be stored."""
        line = program.split()
        for name, flag, _, declared in self.declarations():
            value = getattr(self, name)
            if value is None or declared.stored is None or declared.form == "keyword":
                continue
            if declared.form == "switch":
                line += [flag] if value else []
            else:
                line += [word for text in declared.stored(value) for word in (flag, text)]
        return shlex.join(line)

    def conditions(self) -> dict[str, str]:
        """The values, by flag, that must stay the same when stored work is resumed."""
        found = {}
        for name, flag, _, declared in self.declarations():
            value = getattr(self, name)
            if declared.fixed and declared.form == "switch":
                found[flag] = "on" if value else "off"
            elif declared.fixed:
                found[flag] = "default" if value is None else str(value)
        return found


def takes(
    kind: type[Chosen], *leading: str
) -> Callable[[Callable[[Chosen], Result]], Callable[..., Result]]:
    """Turn a function of one `Options` into a function of its fields.

    `leading` names flags that Python may give by position, or one field as "*name" for them all.
    """
    parameters = dict(inspect.signature(kind).parameters)
    first = []
    for name in leading:
        declared = parameters.pop(name.lstrip("*"))
        way = declared.VAR_POSITIONAL if name.startswith("*") else declared.POSITIONAL_OR_KEYWORD
        first.append(declared.replace(kind=way, default=declared.empty))

    def decorate(function: Callable[[Chosen], Result]) -> Callable[..., Result]:
        returned = inspect.signature(function).return_annotation
        signature = inspect.Signature([*first, *parameters.values()], return_annotation=returned)

        @wraps(function)
        def call(*positional: Any, **keywords: Any) -> Result:
            return function(kind(**signature.bind(*positional, **keywords).arguments))

        vars(call)["__signature__"] = signature
        return call

    return decorate


def whole(low: int, high: int) -> Parse:
    def parse(given: object, flag: str) -> int:
        with suppress(ValueError):
            if isinstance(given, Integral | str) and low <= int(given) <= high:
                return int(given)
        raise UsageError(f"bad {flag} {given}; valid: {low:,} to {high:,}")

    return parse


def real(low: float, high: float, unit: str = "") -> Parse:
    """A parser of numbers in a range. The `unit`, such as "%", may be typed or left out."""

    def parse(given: object, flag: str) -> float:
        with suppress(ValueError):
            if low <= (value := float(str(given).strip(f" ±{unit}"))) <= high:
                return value
        raise UsageError(f"bad {flag} {given}; valid: {low:,}{unit} to {high:,}{unit}")

    return parse


def price(given: object, flag: str) -> float:
    """A price. Costs come out in its currency, whichever that is."""
    with suppress(ValueError):
        if 1e-15 <= (amount := float(str(given).strip(" $€£¥"))) < math.inf:
            return amount
    raise UsageError(f"bad {flag} {given!r}; valid: a number above 0, as in 0.35")


_PRICED = re.compile(r"[\s,;]*([^\s,;].*?)\s*=\s*([^\s,;=]+)(?:[\s,;]+|$)")


def counter_prices(given: object, flag: str) -> dict[str, float]:
    """`--price`: words of NAME=PRICE, or a mapping from Python. A name may hold any text."""
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        words = given if isinstance(given, list | tuple) else [given]
        rest, pairs = " ".join(map(str, words)), []
        while found := _PRICED.match(rest):
            pairs.append((found[1], found[2]))
            rest = rest[found.end() :]
        if rest or not pairs:
            raise UsageError(f"bad {flag} {rest!r}; valid: NAME=PRICE, as in tokens=2e-7")
    prices = {" ".join(str(name).split()): price(amount, flag) for name, amount in pairs}
    if len(prices) < len(pairs):
        raise UsageError(f"{flag} names a counter twice; valid: each once")
    return prices


@dataclass(frozen=True, kw_only=True)
class Prices(Options):
    """The options that give `cost_per_million_docs`. A run stores none, so they may change."""

    price_per_hour: float | None = option(
        None, "of the machine, to report costs", parse=price, metavar="PRICE", stored=None
    )
    price: Mapping[str, float] | None = option(
        None,
        "of one of whatever a method counts, as in tokens=2e-7",
        parse=counter_prices,
        metavar="NAME=PRICE",
        form="list",
        stored=None,
    )


def text(given: object, flag: str) -> str:
    return str(given)


def check_data_names(names: Mapping[str, str] | None, valid: Iterable[str]) -> None:
    """Refuse a `--data-name` whose key is none of these formats and hashes."""
    valid = dict.fromkeys(valid)
    for key in names or {}:
        if key not in valid:
            raise unknown("workload", key, valid)


def data_names(given: Any, flag: str) -> dict[str, str]:
    """`--data-name`: words of WORKLOAD=NAME, or a mapping from Python."""
    if isinstance(given, Mapping):
        return {str(key): str(name) for key, name in given.items()}
    parts = [str(one).partition("=") for one in ([given] if isinstance(given, str) else given)]
    if not all(key.strip() and name.strip() for key, _, name in parts):
        raise UsageError(f"bad {flag}; valid: WORKLOAD=NAME, as in jsonl=AIDA")
    return {key.strip(): name.strip() for key, _, name in parts}


@dataclass(frozen=True, kw_only=True)
class Showing(Prices):
    """The options of the commands that draw runs."""

    data_name: Mapping[str, str] | None = option(
        None,
        "what captions call a workload, given by format or hash, as in jsonl=AIDA",
        parse=data_names,
        metavar="WORKLOAD=NAME",
        form="list",
        stored=None,
    )


@dataclass(frozen=True, kw_only=True)
class StoredRuns(Showing):
    runs: Sequence[str | PathLike[str]] = option(
        help="a run, a study, or a folder of them", metavar="RUN", form="positionals"
    )


def word(given: object, flag: str) -> str:
    return str(given).strip().lower()


def choice(*valid: str) -> Parse:
    def parse(given: object, flag: str) -> str:
        if (chosen := word(given, flag)) not in valid:
            raise unknown(flag.lstrip("-"), chosen, valid)
        return chosen

    return parse


def device_name(given: object, flag: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device := word(given, flag)):
        raise unknown("device", device, ["auto", "cpu", "cuda", "cuda:N"])
    return device


def method_name(given: object, flag: str) -> str:
    """A method's name in lower case, except that `module:Class` keeps its case."""
    return str(given).strip() if ":" in str(given) else word(given, flag)


def detector_name(given: object, flag: str) -> str:
    """A detector's name. A folder is made absolute, since workers may run elsewhere."""
    from dcabench.core.interfaces import DICTIONARY  # late, since it imports NumPy

    if not (name := str(given).strip()):
        raise UsageError(
            f"{flag} is empty; valid: {DICTIONARY}, a Hugging Face name or folder, or module:Class"
        )
    if name.lower() == DICTIONARY:
        return DICTIONARY
    folder = os.path.expanduser(name)  # noqa: PTH111 (Path's raise if long)
    return os.path.abspath(folder) if os.path.isdir(folder) else name  # noqa: PTH100, PTH112


def detector_names(given: Any, flag: str) -> list[str]:
    """One detector or several. Spaces part them too, unless they are within a folder's name."""
    names = []
    for part in _joined(given).split(","):
        whole = detector_name(part, flag)
        is_folder = os.path.isdir(whole)  # noqa: PTH112 (Path's raise if long)
        names += [whole] if is_folder else [detector_name(one, flag) for one in part.split()]
    return list(dict.fromkeys(names))


def input_for_detector(asked: str | None) -> str:
    """The `--input` of a command that names a `--detector`."""
    from dcabench.core.interfaces import RAW

    if asked not in (None, RAW):
        raise UsageError(f"--input {asked} has its mentions; valid with --detector: --input {RAW}")
    return RAW


def cannot_read(method: str, kinds: Sequence[str]) -> UsageError:
    """The refusal of an `--input` that is not among a method's `input_kinds`."""
    return UsageError(f"{method} reads only {', '.join(kinds)}; valid: --input {kinds[0]}")


def public_detector(name: str) -> str:
    """A detector's name for labels and stored commands, without the path to a folder."""
    return name if names_class(name) else public_text("detector", name)


def list_of(parse: Parse) -> Parse:
    """A parser of "a, b", of a single value or of several, into distinct values."""

    def parse_all(given: object, flag: str) -> list[Any]:
        if not (words := _joined(given).replace(",", " ").split()):
            raise UsageError(
                f"{flag} is empty; valid: one value, or several with commas between them"
            )
        return list(dict.fromkeys(parse(one, flag) for one in words))

    return parse_all


def each(parse: Parse) -> Parse:
    """A parser of one value or several, as a repeated flag gives them. Repeats stay."""

    def parse_all(given: object, flag: str) -> list[Any]:
        several = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        return [parse(one, flag) for one in several]

    return parse_all


def path(given: Any, flag: str) -> Path:
    return Path(given).expanduser()


def paths(given: Any, flag: str) -> list[Path]:
    """One path or several, each made absolute and kept once."""
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return list(
        dict.fromkeys(path(one, flag).absolute() for one in (given if several else [given]))
    )


def public_workload(workload: str) -> str:
    """A `--workload` value for a stored command, with PATH in place of the user's path."""
    kind, _, place = workload.partition(":")
    on_disk = place and kind.strip().lower() != "synthetic"  # which takes parameters instead
    return f"{kind}:PATH" if on_disk else workload.rstrip(":")


def assignments(given: Any, flag: str) -> Mapping[str, object]:
    """`--set`: its words, or a mapping from Python. Only a method can say what the values mean."""
    return given if isinstance(given, Mapping) else parse_assignments(given)


_BYTES = re.compile(r"\s*(\d{1,15}(?:\.\d*)?|\.\d+)\s*(?:([kmgt])(i?b?)|b)?\s*")
_SECONDS = {"": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}


def byte_count(given: object, flag: str) -> int:
    """A size in bytes. GiB and a bare G are powers of 1,024, as in Slurm; GB of 1,000."""
    if match := _BYTES.fullmatch(str(given).lower()):
        number, unit, kind = match.groups()
        base = 1000 if kind == "b" else 1024
        size: int = round(float(number) * base ** (1 + "kmgt".index(unit) if unit else 0))
        if size >= 2**20:
            return size
    raise UsageError(f"bad {flag} {given!r}; valid: 1MiB or more, as in 512MiB, 1.5GiB or 8GB")


def duration(given: object, flag: str) -> float:
    """A duration such as "5min", in seconds. A bare number is seconds."""
    match = re.fullmatch(r"\s*(\d{1,12}(?:\.\d*)?|\.\d+)\s*([a-z]*)\s*", str(given).lower())
    if match and (seconds := float(match[1]) * _SECONDS.get(match[2], 0)) >= 1:
        return seconds
    raise UsageError(f"bad {flag} {given!r}; valid: 1s or more, as in 90s, 5min or 2h")


_PER_SECOND = {"us": 1e6, "ms": 1e3, "s": 1, None: 1}
_SHORT_TIME = re.compile(r"\s*((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(us|ms|s)?\s*")


def short_time(given: object, flag: str) -> float:
    """A time such as "20ms", in seconds. A bare number is seconds."""
    found = _SHORT_TIME.fullmatch(str(given).lower())
    if found and 0 < (seconds := float(found[1]) / _PER_SECOND[found[2]]) < math.inf:
        return seconds
    raise UsageError(f"bad {flag} {given!r}; valid: a time, as in 500us, 20ms or 1.5s")


_EVENLY = 7
_MOST_RATE, _MOST_STEPS = 100_000, 100_000
_SIZE_FORMS = "20, 5,8,35, 5..35, 5..35:5 (a step) or 10..320:x2 (a factor)"
_NUMBER = r"\d{1,12}(?:\.\d{1,12})?"
_SIZES = re.compile(
    rf"""\s* (?P<low>{_NUMBER}) \s*
    (?: \.\. \s* (?P<high>{_NUMBER}) \s*
        (?: : \s* (?: (?P<step>{_NUMBER}) | [x×] \s* (?P<factor>{_NUMBER}) ) \s* )?
    )?""",
    re.VERBOSE | re.IGNORECASE,
)


def sizes(most: int) -> Parse:
    """A parser of lists and ranges of sizes, into distinct, rising values from 1 to `most`."""
    return partial(_spec, most=most, parts=1)


def rates(given: object, flag: str) -> list[float]:
    """Like `sizes`, but to a hundredth."""
    return [hundredths / 100 for hundredths in _spec(given, flag, _MOST_RATE, parts=100)]


def _spec(given: object, flag: str, most: int, parts: int) -> list[int]:
    """The values of a SPEC, counted in `parts` of 1."""
    spec, found = _joined(given), set[int]()
    for part in spec.strip().removesuffix(",").split(","):
        try:
            found.update(_expand(part, most, parts))
        except ValueError as error:
            raise UsageError(f"bad {flag} {spec!r}; {error}") from None
    return sorted(found)


def _expand(part: str, most: int, parts: int) -> Iterable[int]:
    match = _SIZES.fullmatch(part)
    if not match or (
        parts == 1 and "." in "".join(filter(None, match.group("low", "high", "step")))
    ):
        raise ValueError(f"valid forms: {_SIZE_FORMS}")
    low, high = (round(float(end) * parts) for end in (match["low"], match["high"] or match["low"]))
    if low > high:
        raise ValueError(f"a range must rise, as in {match['high']}..{match['low']}")
    if low < 1 or high > most * parts:
        raise ValueError(f"valid: {1 / parts:g} to {most:,}")
    if match["step"]:
        least = max(1, math.ceil((high - low) / _MOST_STEPS))
        if (step := round(float(match["step"]) * parts)) < least:
            raise ValueError(f"a step must be at least {least / parts:g}")
        return range(low, high + 1, step)
    if match["factor"]:
        factor = float(match["factor"])
        if factor < 1.01:
            raise ValueError("a factor must be at least 1.01")
        found: list[int] = []
        while (size := round(low * factor ** len(found))) <= high:
            found.append(size)
        return found
    return [round(low + (high - low) * step / (_EVENLY - 1)) for step in range(_EVENLY)]


def _joined(given: object) -> str:
    if isinstance(given, Iterable) and not isinstance(given, str):
        return ",".join(map(str, given))
    return str(given)
