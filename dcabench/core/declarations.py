"""What methods and tasks declare about themselves. Runs and studies store it for the analysis.

Apart from `Experiment`, these classes are part of the file formats.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

ONE_PASS = "one pass"  # compared with every other collective method
PROPAGATION = "propagation"  # a collective baseline
NOT_COLLECTIVE = "not collective"  # it stays out of crossovers, which it would win by doing less
ROLES = (ONE_PASS, PROPAGATION, NOT_COLLECTIVE)

TRANSFORMER, GLOBAL_INFERENCE = "transformer", "global inference"  # groups of stages


@dataclass(frozen=True, slots=True, kw_only=True)
class Traits:
    """How a method is shown and ranked. An empty field was not declared."""

    role: str = ""
    title: str = ""
    colour: str = ""
    single_backend: bool = False  # if so, it is compared with the others' fastest backends
    needs_training: bool = False  # without a checkpoint, its weights are random

    def __post_init__(self) -> None:
        if self.role not in ("", *ROLES):
            raise ValueError(f"bad role {self.role!r}; valid: {', '.join(map(repr, ROLES))}")
        if not isinstance(self.title, str):
            raise ValueError(f"bad title {self.title!r}; valid: text")
        if self.colour != "":
            _check_colour(self.colour)

    @classmethod
    def of(cls, method: Any) -> "Traits":
        """Read the traits that a method's own class declares.

        They are not inherited: a plug-in that extends a bundled method must not pass for it.
        """
        own = vars(type(method))
        declared = {name: own[name] for name in ("role", "title", "colour") if name in own}
        return cls(**declared, single_backend=len(method.backends) == 1)


@dataclass(frozen=True, slots=True)
class Stage:
    """A timed part of a method's call, under the name that backends pass to `lap`."""

    name: str
    colour: str
    group: str = ""  # TRANSFORMER, GLOBAL_INFERENCE or neither

    def __post_init__(self) -> None:
        _check_colour(self.colour)


@dataclass(frozen=True, slots=True)
class Term:
    """A task's own word, which the report explains where it, or its plural, first appears."""

    name: str
    meaning: str  # follows "Name: "


@dataclass(frozen=True, slots=True)
class Contrast:
    """Two trained models to compare; the claim is that `ours` is more accurate than `theirs`."""

    ours: str  # a variant of the learner
    theirs: str  # a variant of the rival
    rival: str = ""  # a system; by default the learner itself
    optional: bool = False  # left out, not inconclusive, where the study lacks an arm


@dataclass(frozen=True, slots=True, kw_only=True)
class AccuracyClaim:
    key: str
    statement: str
    compared: str  # the contrasts in words
    contrasts: tuple[Contrast, ...] = ()
    shortest_history: bool = False  # also compare the learner with each of its limits above 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Claims:
    """A paper's claims about its method's cost and accuracy against its baselines."""

    citation: str
    topic: str
    subject: str  # a method
    baselines: tuple[str, ...]
    energy_baseline: str
    titles: dict[str, str]  # of those methods, as the paper writes them
    learners: dict[str, str]  # a colour for each system of a study that trains the subject
    orders: dict[str, str]  # each order of decisions in words, by variant
    history_setting: str  # limits the number of decisions remembered
    accuracy: tuple[AccuracyClaim, ...]
    # For each ablated setting that gets a table: its rows in words, by variant.
    ablations: dict[str, dict[str, str]] = field(default_factory=dict)

    def title(self, method: str) -> str:
        return self.titles.get(method, method)


@dataclass(frozen=True, slots=True, kw_only=True)
class Experiment:
    """One model that a study trains for each seed."""

    system: str
    method: str
    variant: str = ""  # a setting, as "key=value"
    values: Mapping[str, object] = field(default_factory=dict)  # settings not in its name
    seeded: tuple[str, ...] = ()  # the settings that take the seed
    views: tuple[str, ...] = ()  # further variants, scored without training again
    then: "Experiment | None" = None  # a further training that starts from its weights

    @property
    def name(self) -> str:
        """That of its checkpoint's folder."""
        return "-".join(filter(None, [self.system, *self.variant.split("=")]))


def _check_colour(colour: object) -> None:
    if not isinstance(colour, str) or not re.fullmatch(r"#[0-9A-Fa-f]{6}", colour):
        raise ValueError(f"bad colour {colour!r}; valid: six hexadecimal digits, as in '#0072B2'")
