"""The page's technical terms, each explained where it first appears."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dcabench.core import declarations


class Term(NamedTuple):
    name: str
    pattern: str  # with no groups
    meaning: str


_SHARED = (  # by every task
    Term("Mention", r"mentions?", "a phrase in a document that refers to something."),
    Term(
        "Candidate",
        r"candidates?",
        "an entity (in coreference, an earlier mention) that a mention may refer to.",
    ),
    Term("Check", r"checks?", "another measurement of a claim, which cannot change its verdict."),
    Term("Seed", r"seeds?", "the random start of one training."),
    Term("Workload", r"workloads?", "the documents that were run."),
    Term("Baseline", r"baselines?", "an earlier method that the paper compares itself with."),
    Term(
        "Backend",
        r"backends?|tuned|reference",
        "one implementation of a method: “reference” is plain code, and “tuned” is optimised.",
    ),
    Term(
        "Interval",
        r"intervals?|\d \(-?[\d.]+ to -?[\d.]+(?=\))",
        "the range in brackets after a number, which holds its true value with 95% confidence.",
    ),
    Term("Exponent", r"exponents?", "k, where cost grows as size to the power k: 1 is linear."),
    Term(
        "Operation count",
        r"operation counts?|MFLOP",
        "the arithmetic that an algorithm needs, whatever code runs it. An MFLOP is a million.",
    ),
    Term(
        "Global inference",
        r"global inference|collective",
        "the step in which a collective method lets a document's decisions inform each other.",
    ),
    Term("Ablation", r"ablations?", "a model with one setting changed, to show what that adds."),
    Term("F1", r"F1", "the harmonic mean of precision and recall."),
    Term(
        "Gold",
        r"golds?",
        "the right answer. Gold recall is the share of mentions that have it as a candidate.",
    ),
    Term("Oracle", r"oracle", "a model that reads the right answers. It is never recommended."),
    Term(
        "Total memory",
        r"total memory|total MiB|MiB in total",
        "the peak host memory of all of a method's processes, with its model.",
    ),
    Term(
        "Working memory",
        r"working memory|peak MiB|peak memory",
        "(Peak MiB) the peak above the loaded model and data; on a GPU, the GPU's.",
    ),
    Term(
        "99th percentile",
        r"p50|p95|p99|99th percentile",
        "(p99) the time within which 99 in 100 calls finish; likewise p50 and p95.",
    ),
    Term(
        "Unranked",
        r"unranked|not ranked",
        "shown, but not a fair comparison, so left out of ratios, verdicts and recommendations.",
    ),
    Term("Doubtful", r"doubtful", "(⚠) measured with a warning, such as a noisy machine."),
    Term("Crossover", r"crossovers?", "the size from which one method beats another."),
    Term("Frontier", r"frontier", "the choices that are more accurate than every cheaper one."),
    Term(
        "Matrix limit",
        r"matrix limit",
        "the device's speed on large matrix products. Only by skipping operations is it passed.",
    ),
)


class Glossary:
    """Remembers which terms one page has explained so far."""

    def __init__(self, declared: Iterable[declarations.Term]) -> None:
        """`declared` are the terms of the page's tasks."""
        own = (Term(one.name, f"{re.escape(one.name)}s?", one.meaning) for one in declared)
        self._terms = [*_SHARED, *{term.name: term for term in own if term.name}.values()]
        self._any = re.compile("|".join(rf"\b({term.pattern})\b" for term in self._terms), re.I)
        self._explained: set[Term] = set()
        self._used: set[Term] = set()
        self._marked: set[Term] = set()

    def mark(self, text: str) -> Iterator[tuple[str, Term | None]]:
        """Split `text` so that each term's first appearance stands alone, with that term."""
        done = 0
        for found in self._any.finditer(text):
            if (term := self._terms[(found.lastindex or 1) - 1]) not in self._marked:
                self._marked.add(term)
                yield text[done : found.start()], None
                yield found[0], term
                done = found.end()
        yield text[done:], None

    def new_terms(self, html: str, folded: bool = False) -> list[Term]:
        """A reader may never open a folded part, so what it explains is explained again."""
        text = re.sub(r"<[^>]*>", " ", html)
        found = [
            term
            for term in self._terms
            if term not in self._explained and re.search(rf"\b({term.pattern})\b", text, re.I)
        ]
        self._used.update(found)
        if not folded:
            self._explained.update(found)
        return found

    @property
    def used(self) -> list[Term]:
        return sorted(self._used)
