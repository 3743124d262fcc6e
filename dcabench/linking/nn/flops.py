"""Operation counts of the parts that linkers share. A multiply-add is two operations."""

from dcabench.core.interfaces import Model
from dcabench.linking.features.documents import Document, KnowledgeBase
from dcabench.linking.nn.convolution import convolution_flops
from dcabench.linking.nn.encoder.head import head_flops


def attention_flops(candidates: int, items: int, kept: int, width: int) -> int:
    """Relevance, pooling and the final products, for one mention."""
    return 2 * width * (candidates * items + min(kept, items) + candidates)


def local_flops(model: Model, document: Document, kb: KnowledgeBase) -> int:
    if "query_up" in model.weights:
        return head_flops(model.weights, document.mentions, document.total_candidates)
    if "conv_w" in model.weights:
        return convolution_flops(document, kb)
    sizes = zip(
        document.candidates.lengths.tolist(), document.context.lengths.tolist(), strict=True
    )
    return sum(attention_flops(*size, model.settings.context_top_k, kb.width) for size in sizes)


def scorer_flops(model: Model, document: Document) -> int:
    layers = model.weights["mlp_w1"].size + model.weights["mlp_w2"].size
    return 2 * document.total_candidates * layers
