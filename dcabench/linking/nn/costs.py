"""Operation counts and rough memory needs of the parts that linkers share.

A multiply-add is two operations. Memory is in 4-byte numbers, at the usual sizes of vectors and
contexts.
"""

from dcabench.core.interfaces import REFERENCE, Model, Runtime
from dcabench.linking.features.documents import Document, KnowledgeBase
from dcabench.linking.nn.convolution import convolution_flops
from dcabench.linking.nn.encoder.head import head_flops

WIDTH, CONTEXT, VOCABULARY = 300, 100, 50_000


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


def is_compact(runtime: Runtime) -> bool:
    """The tuned CPU backends read vectors in place; the others gather them."""
    return runtime.backend != REFERENCE and runtime.device == "cpu"


def local_floats(n: int, c: int, runtime: Runtime) -> int:
    if is_compact(runtime):
        return n * (8 * c + CONTEXT) + c * WIDTH
    return n * (CONTEXT * WIDTH + 2 * c * (WIDTH + CONTEXT))
