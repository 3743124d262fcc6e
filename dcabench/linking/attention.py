"""The rules by which attention keeps and weighs items. Both backends follow them."""

from typing import Any

from dcabench.linking.documents import Corpus

TOP_K = 0  # a softmax over the k most relevant
AVERAGE = 1  # the k most relevant, weighted equally
ABOVE_KTH = 2  # Deep-ED: a softmax over those above the k-th; if none is, the mean of all

# A word that occurs twice ties with itself, and a matrix product may round its two copies apart.
# So "above" means by more than this.
TIE = 1e-6


def attention_flops(candidates: int, items: int, kept: int, width: int) -> int:
    """Relevance, pooling and the final products, for one mention."""
    return 2 * width * (candidates * items + min(kept, items) + candidates)


def local_flops(settings: Any, data: Corpus) -> int:
    return sum(
        attention_flops(int(candidates), int(words), settings.context_top_k, data.kb.width)
        for document in data.documents
        for candidates, words in zip(
            document.candidates.lengths, document.context.lengths, strict=True
        )
        if candidates
    )
