"""Finds mentions with a Hugging Face token classifier, such as `dslim/bert-base-NER`.

Axes: `t` tokens, `w` words, `h` the model's width, `k` labels.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from dcabench.core.errors import UsageError
from dcabench.core.interfaces import DICTIONARY, TUNED, Runtime
from dcabench.linking.features.ragged import Floats, Offsets
from dcabench.linking.nn.encoder.pretrained import Pretrained
from dcabench.linking.nn.encoder.transformer import Passage, Variant, open_transformer
from dcabench.linking.pipeline.dictionary import Found
from dcabench.linking.pipeline.words import unwrapped
from dcabench.linking.settings import EncoderSettings

RECIPE = 1  # change it with any change to the spans that a model gives
_WINDOW = 128  # tokens in one pass, of which an eighth at each end is only context
_OUTSIDE, _LINE = "O", re.compile(".+")
_INITIALS = re.compile(r"\b(?:[^\W\d_]\.){2,}")


def find_classifier(name: str) -> Pretrained:
    try:
        return Pretrained.find(EncoderSettings(encoder=name))
    except UsageError as error:
        valid = f"{DICTIONARY}, a Hugging Face token classifier's name or folder, or module:Class"
        problem = str(error).partition("; valid")[0]
        raise UsageError(f"bad --detector: {problem}; valid: {valid}") from None


class TokenClassifier:
    def __init__(self, name: str, runtime: Runtime) -> None:
        pretrained = find_classifier(name)
        self._labels, self._weights, self._bias = pretrained.token_head()
        if _OUTSIDE not in self._labels:
            raise UsageError(f"detector {pretrained.label} has no label O; valid: a name tagger")
        self._tokenizer = pretrained.tokenizer()
        # The same code for every linker, whatever that one's own backend is called.
        self._transformer = open_transformer(Variant(pretrained), replace(runtime, backend=TUNED))
        self.implementation = self._transformer.implementation
        self._window = min(_WINDOW, pretrained.shape.longest)

    def __call__(self, text: str) -> Found:
        # Such models learn from single sentences, and do much worse on many lines at once.
        text = unwrapped(text)
        lines = [line for line in map(self._encode, _LINE.finditer(text)) if line]
        if not lines:
            return Found(np.zeros((0, 2), np.int64), np.zeros((0, 2), np.float32))
        outputs = self._transformer([passage for _, passages in lines for passage in passages])
        scores = np.concatenate(outputs) @ self._weights.T + self._bias  # [w, h] -> [w, k]
        starts, ends = np.vstack([spans for spans, _ in lines]).T
        return _mentions(text, starts, ends, scores, self._labels)

    def _encode(self, line: re.Match[str]) -> tuple[Offsets, list[Passage]] | None:
        """A line's words, [w, 2], and the passages that read them. None if it has no word."""
        # A lone surrogate is one character too, but the tokenizer refuses it.
        encoding = self._tokenizer.encode(line[0].encode(errors="replace").decode())
        own = [at for at, word in enumerate(encoding.word_ids) if word is not None]
        if not own:
            return None
        inner = slice(own[0], own[-1] + 1)
        is_first = np.diff(encoding.word_ids[inner], prepend=-1) != 0  # [t]
        offsets = np.array(encoding.offsets[inner])
        for initials in _INITIALS.finditer(line[0]):  # one word in training, as "U.N." is
            is_first[slice(*offsets[:, 0].searchsorted(np.add(initials.span(), (1, 0))))] = False
        is_first[0] = True
        firsts, offsets = np.flatnonzero(is_first), offsets + line.start()  # [w]
        lasts = np.append(firsts[1:], len(offsets)) - 1
        spans = np.stack([offsets[firsts, 0], offsets[lasts, 1]], axis=1)
        return spans, list(self._passages(encoding.ids, inner, firsts))

    def _passages(self, ids: list[int], inner: slice, firsts: Offsets) -> Iterator[Passage]:
        """Overlapping windows, in which each word's first token is read exactly once."""
        before, words, after = ids[: inner.start], ids[inner], ids[inner.stop :]
        room = self._window - len(before) - len(after)
        margin, done = room // 8, 0
        while done < len(words):
            start = max(0, done - margin)
            end = len(words) if start + room >= len(words) else start + room - margin
            read = firsts[firsts.searchsorted(done) : firsts.searchsorted(end)]
            if len(read):
                places = (read - start + len(before)).tolist()
                yield Passage([*before, *words[start : start + room], *after], places)
            done = end


def _mentions(
    text: str, starts: Offsets, ends: Offsets, scores: Floats, labels: Sequence[str]
) -> Found:
    """Join words by their best labels, in the schemes IO, BIO, BIOES and BILOU."""
    outside = labels.index(_OUTSIDE)
    odds = np.logaddexp.reduce(np.delete(scores, outside, axis=1), axis=1) - scores[:, outside]
    runs: list[list[int]] = []
    open_type: str | None = None
    for word, best in enumerate(scores.argmax(axis=1).tolist()):
        label = labels[best]
        role, type_ = (label[0], label[2:]) if label[1:2] == "-" else ("I", label)
        if best == outside:
            open_type = None
            continue
        continues = type_ == open_type and role not in ("B", "S", "U")
        if continues and "\n" not in text[ends[word - 1] : starts[word]]:
            runs[-1].append(word)
        else:
            runs.append([word])
        open_type = None if role in ("E", "L", "S", "U") else type_
    spans, log_odds = [], []
    for run in runs:
        name = text[starts[run[0]] : ends[run[-1]]]
        if name.strip():  # some tokenizers count a word's leading space
            start = starts[run[0]] + len(name) - len(name.lstrip())
            spans.append((start, start + len(name.strip())))
            log_odds.append((odds[run].min(),) * 2)
    return Found(
        np.array(spans, np.int64).reshape(-1, 2), np.array(log_odds, np.float32).reshape(-1, 2)
    )
