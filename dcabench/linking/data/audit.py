"""The audit of a split's labels: what, besides a linker's skill, decides its accuracy."""

from collections import Counter, defaultdict
from collections.abc import Container, Sequence

from msgspec import Struct, field

from dcabench.core.records import Audit
from dcabench.linking.data.annotations import AnnotatedDocument, Labelled
from dcabench.linking.data.names import folded
from dcabench.linking.data.short_names import longer_names

_GOLD_FIRST = 0.98  # no honest ranking of ambiguous names is right this often
_ENOUGH = 20  # mentions, before a share of them says anything
_LOW_RECALL, _MANY_MISSING, _MANY_WITHOUT_VECTORS = 0.9, 0.05, 0.1

_ListsByGold = dict[frozenset[str], Counter[frozenset[str]]]


class LabelCounts(Struct, kw_only=True):
    documents: int = 0
    mentions: int = 0
    scored: int = 0
    gold_ranks: dict[int, int] = field(default_factory=dict)  # mentions by gold's rank, from 1
    missing_golds: int = 0  # mentions none of whose gold entities is in the knowledge base
    ambiguous: int = 0  # scored mentions with several candidates, the gold among them
    gold_first: int = 0  # those whose file lists it first
    ambiguous_names: int = 0  # names that occur with several gold entities
    dependent_names: int = 0  # those with different lists for them
    repeated_names: int = 0  # names that recur with one gold entity
    unsteady_names: int = 0  # those with different lists all the same
    has_vectors: bool = False
    tokens: int = 0
    unknown_tokens: int = 0
    candidates: int = 0
    unknown_candidates: int = 0

    def recall(self, candidates: int | None = None) -> float | None:
        ranks = self.gold_ranks.items()
        found = sum(count for rank, count in ranks if candidates is None or rank <= candidates)
        return _share(found, self.scored)

    @property
    def lists_depend_on_gold(self) -> bool:
        """Whether a name's list changes with its gold entity, far more than it does otherwise."""
        by_gold = _share(self.dependent_names, self.ambiguous_names) or 0
        return by_gold > 2 * (_share(self.unsteady_names, self.repeated_names) or 0)


class LabelCounter:
    """Counts one split's labels for the audit, a document at a time."""

    def __init__(self, split: str, entities: Container[str]) -> None:
        self._training = split == "train"
        self._entities, self._counts = entities, LabelCounts()
        self._ranks: Counter[int] = Counter()
        self._lists: dict[tuple[str, ...], _ListsByGold] = defaultdict(dict)  # by name

    def add(self, source: AnnotatedDocument, ranked: Labelled) -> None:
        counts = self._counts
        counts.documents += 1
        counts.mentions += len(ranked.gold)
        for mention, gold in zip(ranked.document.mentions, ranked.gold, strict=True):
            if gold is not None:
                counts.scored += 1
                ids = [one.id for one in mention.candidates]
                if places := [ids.index(one) for one in gold if one in ids]:
                    self._ranks[1 + min(places)] += 1
                elif not any(one in self._entities for one in gold):
                    counts.missing_golds += 1
        names = [one.long_form or source.text[one.start : one.end] for one in source.annotations]
        longer = longer_names(map(folded, names))
        for one, name in zip(source.annotations, names, strict=True):
            if one.gold and one.candidates is not None:
                ids = [listed.id for listed in one.candidates]
                if len(ids) > 1 and not set(one.gold).isdisjoint(ids):
                    counts.ambiguous += 1
                    counts.gold_first += ids[0] in one.gold
                # The list for "Adams" may differ where the document also has "Tony Adams".
                asked = source.text[one.start : one.end], name, *longer.get(folded(name), ())
                self._lists[asked].setdefault(frozenset(one.gold), Counter())[frozenset(ids)] += 1

    def counts(self) -> LabelCounts:
        counts, names = self._counts, self._lists.values()
        counts.gold_ranks = dict(sorted(self._ranks.items()))
        several = [lists for lists in names if len(lists) > 1]
        counts.ambiguous_names = len(several)
        counts.dependent_names = sum(
            _favour_gold(lists) if self._training else len(set().union(*lists.values())) > 1
            for lists in several
        )
        repeated = [own for lists in names for own in lists.values() if own.total() > 1]
        counts.repeated_names = len(repeated)
        counts.unsteady_names = sum(len(own) > 1 for own in repeated)
        return counts


def _favour_gold(lists: _ListsByGold) -> bool:
    """Whether a name's lists have their own gold, and lack another's.

    Training lists may differ in other ways, since each is made without its document's labels. A
    list that lacks its own gold, which another has, shows that it was made so.
    """
    pairs = [(gold, one) for gold, own in lists.items() for one in own]
    offered = frozenset().union(*(one for _, one in pairs))
    if any(gold & offered and not gold & one for gold, one in pairs):
        return False
    return any(gold & offered and not gold & one for gold in lists for _, one in pairs)


def make_audit(counts: LabelCounts, candidates: int | None, notes: Sequence[str] = ()) -> Audit:
    """Audit a split at this cap on candidates. `notes` are its source's cautions, chief first."""
    figures = {
        "gold_recall": counts.recall(candidates),
        "gold_listed_first": _share(counts.gold_first, counts.ambiguous),
        "gold_dependent_lists": _share(counts.dependent_names, counts.ambiguous_names),
        "golds_missing_from_kb": _share(counts.missing_golds, counts.scored),
        "tokens_without_vectors": _share(counts.unknown_tokens, counts.tokens),
        "entities_without_vectors": _share(counts.unknown_candidates, counts.candidates),
    }
    return Audit(
        figures={name: value for name, value in figures.items() if value is not None},
        warnings=[*notes[:1], *_warnings(counts)],
        details=list(notes[1:]),
    )


def describe_split(split: str, counts: LabelCounts) -> list[str]:
    """The lines that `prepare` and a workload's first use print."""
    lines = [
        f"{split}: {counts.documents:,} documents, {counts.mentions:,} mentions, "
        f"{counts.scored:,} with a gold entity"
    ]
    if counts.scored:
        recalls = ", ".join(f"{counts.recall(cap):.1%} at {cap}" for cap in (1, 8, 35))
        lines += [
            f"  gold recall: {recalls}, {counts.recall():.1%} in all",
            f"  gold listed first: {_of(counts.gold_first, counts.ambiguous)} lists with a choice",
            f"  lists that differ by gold: {_of(counts.dependent_names, counts.ambiguous_names)} "
            "names that have several",
            f"  golds missing from the knowledge base: {_of(counts.missing_golds, counts.scored)}",
        ]
    if counts.has_vectors:
        lines.append(
            f"  without vectors: {_of(counts.unknown_tokens, counts.tokens)} content words, "
            f"{_of(counts.unknown_candidates, counts.candidates)} candidates"
        )
    else:
        lines.append("  no vectors")
    return lines + [f"  warning: {text}" for text in _warnings(counts)]


def _warnings(counts: LabelCounts) -> list[str]:
    found = []
    if counts.lists_depend_on_gold:
        found.append(
            f"The candidate lists depend on the gold label: {counts.dependent_names:,} of the "
            f"{counts.ambiguous_names:,} names with several gold entities have different lists "
            "for them, so accuracy is overstated."
        )
    if counts.ambiguous >= _ENOUGH and counts.gold_first >= _GOLD_FIRST * counts.ambiguous:
        found.append(
            "The files list the gold candidate first. Linkers see candidates by prior, so this "
            "leaks the label only where priors follow the files' order."
        )
    if counts.scored >= _ENOUGH and (recall := counts.recall() or 0) < _LOW_RECALL:
        found.append(f"A linker that keeps to the candidates can reach at most {recall:.1%}.")
    if counts.missing_golds > _MANY_MISSING * counts.scored:
        found.append(f"The knowledge base lacks {_of(counts.missing_golds, counts.scored)} golds.")
    for part, whole, what in (
        (counts.unknown_tokens, counts.tokens, "content words"),
        (counts.unknown_candidates, counts.candidates, "candidates"),
    ):
        if counts.has_vectors and part > _MANY_WITHOUT_VECTORS * whole:
            found.append(f"{_of(part, whole)} {what} have no vector.")
    return found


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _of(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,}"
