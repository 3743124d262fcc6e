"""Several linkers' mistakes on the same documents, each with its kind and context."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import Struct, to_builtins

from dcabench.linking.answers import Answer, as_answered, scores_by_mention
from dcabench.linking.backend import PRUNED
from dcabench.linking.corpus import Corpus
from dcabench.linking.data.annotations import Label, Labelled
from dcabench.linking.data.text import Mention, Span
from dcabench.linking.pipeline.scoring import compared_span, match_links, with_parts
from dcabench.linking.pipeline.slices import SLICES, Slicer

NOT_DETECTED, NOT_A_CANDIDATE, WRONG_CHOICE, ABSTAINED, LINKED_A_NIL, NO_MENTION = KINDS = (
    "not detected",
    "not a candidate",
    "wrong choice",
    "abstained",
    "linked a NIL",
    "not a mention",
)
_CONTEXT = 160  # characters on each side
_LONGEST_ANSWER = 200


class Verdict(Struct):
    """What one linker did at a span."""

    kind: str  # empty if it made no mistake there
    entity: str | None
    answer: str  # the entity's title
    detail: str


class Case(Struct):
    """A span at which some linker errs."""

    document: str
    start: int
    before: str
    name: str
    after: str
    gold: str
    slices: list[str]
    verdicts: list[Verdict]  # by linker


class _Choice(NamedTuple):
    mention: Mention  # with the candidates that the linker had
    entity: str | None
    scores: list[float] | None


class _Attempt(NamedTuple):
    """One linker's answer to one document. The keys are compared spans."""

    choices: dict[Span, _Choice]
    wrong: dict[Span, Span]  # where it erred, with the label's or answer's own span


def find_mistakes(data: Corpus, answers: Mapping[str, Sequence[Answer]]) -> dict[str, Any]:
    """What the page of mistakes shows, as plain data. `answers` are by linker."""
    cases = list(_Finder(data).cases(list(answers.values())))
    kinds = {verdict.kind for case in cases for verdict in case.verdicts}
    slices = {name for case in cases for name in case.slices}
    return {
        "linkers": list(answers),
        "kinds": [kind for kind in KINDS if kind in kinds],
        "slices": [name for name in SLICES if name in slices],
        "cases": to_builtins(cases),
    }


class _Finder:
    def __init__(self, data: Corpus) -> None:
        self._documents, self._entities = data.text.labelled, data.text.entities
        self._slicer = Slicer(data.text)

    def cases(self, answers: Sequence[Sequence[Answer]]) -> Iterator[Case]:
        for number, labelled in enumerate(self._documents):
            attempts = [self._attempt(labelled, own[number]) for own in answers]
            labels: dict[Span, list[Label]] = defaultdict(list)
            for part in (part for whole in labelled.labels for part in with_parts(whole)):
                labels[compared_span(labelled, part.start, part.end)].append(part)
            wrong = {key: span for attempt in attempts for key, span in attempt.wrong.items()}
            for key, (start, end) in sorted(wrong.items()):
                own, text = labels[key], labelled.document.text
                label = next((one for one in own if one.gold is not None), own[0] if own else None)
                is_linked = label is not None and label.gold is not None
                yield Case(
                    document=labelled.document.id,
                    start=start,
                    before="…" * (start > _CONTEXT) + text[max(start - _CONTEXT, 0) : start],
                    name=text[start:end],
                    after=text[end : end + _CONTEXT] + "…" * (end + _CONTEXT < len(text)),
                    gold=self._gold(label),
                    slices=self._slicer.slices(number, label) if label and is_linked else [],
                    verdicts=[self._verdict(attempt, key, label) for attempt in attempts],
                )

    def _attempt(self, labelled: Labelled, answer: Answer) -> _Attempt:
        document, links = as_answered(labelled, answer, self._entities)
        scores = scores_by_mention(links, document)
        choices = list(map(_Choice, document.mentions, links.entities, scores))
        found = [(mention.start, mention.end, entity) for mention, entity, _ in choices]
        if links.from_raw:
            matching = match_links(labelled, found, self._entities.resolve)
            false = set(matching.false_positives)
            spans = [link[:2] for link in false] + [(one.start, one.end) for one in matching.misses]
        else:
            pairs = zip(found, labelled.gold, strict=True)
            false = {link for link, gold in pairs if gold is not None and link[2] not in gold}
            spans = [link[:2] for link in false]
        # Of several answers on one span, a wrong one is shown.
        ordered = sorted(zip(found, choices, strict=True), key=lambda pair: pair[0] in false)
        return _Attempt(
            {compared_span(labelled, *link[:2]): choice for link, choice in ordered},
            {compared_span(labelled, *span): span for span in sorted(spans)},
        )

    def _verdict(self, attempt: _Attempt, key: Span, label: Label | None) -> Verdict:
        choice = attempt.choices.get(key)
        kind = _kind(choice, label) if key in attempt.wrong else ""
        if choice is None:
            near = [
                f"“{other.mention.text}”"
                for (start, end), other in attempt.choices.items()
                if start < key[1] and key[0] < end
            ]
            return Verdict(kind, None, "nothing", f"found {', '.join(near)}" if near else "")
        entity = choice.entity
        if entity is not None and entity not in self._entities:  # it may be a service's error
            entity = entity[:_LONGEST_ANSWER]
        answer = "no entity" if entity is None else self._title(entity)
        entity = entity and (self._entities.resolve(entity) or entity)
        return Verdict(kind, entity, answer, "; ".join(_details(choice, label)))

    def _gold(self, label: Label | None) -> str:
        if label is None:
            return "no mention"
        if label.gold is None:
            return "NIL"
        return " or ".join(map(self._title, label.gold)) or "an entity that the data does not name"

    def _title(self, id_: str) -> str:
        """With the id where that says more, since titles need not differ."""
        title = self._entities[id_].title if id_ in self._entities else id_
        return title if title.replace(" ", "_") == id_.replace(" ", "_") else f"{title} ({id_})"


def _kind(choice: _Choice | None, label: Label | None) -> str:
    if label is None:
        return NO_MENTION
    if label.gold is None:
        return LINKED_A_NIL
    if choice is None:
        return NOT_DETECTED
    has_list = choice.scores is not None or choice.mention.candidates
    if has_list and not set(label.gold) & set(_ranked(choice)):
        return NOT_A_CANDIDATE
    return ABSTAINED if choice.entity is None else WRONG_CHOICE


def _ranked(choice: _Choice) -> list[str]:
    """The candidates that were not pruned, by falling score if there is one, or else by prior."""
    ids = [candidate.id for candidate in choice.mention.candidates]
    if choice.scores is None:
        return ids
    pairs = sorted(zip(ids, choice.scores, strict=True), key=lambda pair: -pair[1])
    return [id_ for id_, score in pairs if score != PRUNED]


def _details(choice: _Choice, label: Label | None) -> Iterator[str]:
    """The gold's ranks, and the runner-up."""
    titles = {candidate.id: candidate.title for candidate in choice.mention.candidates}
    gold, ranked = (label and label.gold) or (), _ranked(choice)
    by_prior, by_score = (
        next((rank for rank, id_ in enumerate(ids, 1) if id_ in gold), None)
        for ids in (titles, ranked)
    )
    if by_prior:
        scored = f", {by_score} by score" if by_score else ", and pruned"
        yield f"gold ranks {by_prior} of {len(titles)} by prior{scored * bool(choice.scores)}"
    if choice.scores and (others := [id_ for id_ in ranked if id_ != choice.entity]):
        yield f"{'best candidate' if choice.entity is None else 'runner-up'}: {titles[others[0]]}"
