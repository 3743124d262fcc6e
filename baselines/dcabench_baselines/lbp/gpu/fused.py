"""Belief propagation in Triton: two launches a round, for all the pieces of a batch."""

import math

import numpy as np
from torch import Tensor

from dcabench.linking.api import lap
from dcabench.linking.nn.gpu.backend import Sizes
from dcabench.linking.nn.gpu.eager import ABSENT
from dcabench.linking.nn.gpu.fused import pooling_tile
from dcabench.linking.nn.gpu.tensors import Resident, upload
from dcabench_baselines.lbp.gpu import kernels
from dcabench_baselines.lbp.gpu.graph import Graph, Propagation
from dcabench_baselines.lbp.gpu.layout import Layout, Span


def working_bytes(mentions: Sizes, slots: Sizes, relations: int, width: int) -> Sizes:
    nodes, slots = mentions + 1, slots + 1  # there may be an extra one
    table: Sizes = slots * (slots + slots // mentions) // 2
    others: Sizes = nodes * (2 * slots + relations * nodes + 8 * width)
    return 4 * (table + others)


def propagate(
    model: Resident,
    rules: Propagation,
    graph: Graph,
    mentions: Tensor | None,
    local: Tensor,
    out: Tensor,
) -> None:
    """Write the beliefs to `out` [s], from the scores in `local` [s]."""
    layout = strips = Layout(graph, rules.echo)
    leaders = graph
    if rules.shares_lists:
        leaders = graph.leaders()
        strips = Layout(leaders, echo=True)
        layout.read_from(strips, graph.leads)
    arrays = layout.arrays if strips is layout else layout.arrays + strips.arrays
    *uploaded, ids = upload(model.device, *arrays, leaders.candidates.ids)
    plan, strips_plan = uploaded[:4], uploaded[-4:]
    rows, everyone = plan[0], (graph.nodes,)
    followed = [*np.flatnonzero(graph.leads).tolist(), graph.nodes]  # each leader's node
    fields = local.new_empty(len(graph.candidates.ids))
    kernels.start_fields[everyone](rows, local, fields)
    if rules.iterations:
        relations = 0 if rules.select is None else len(rules.select)
        mixture = local.new_empty(max(1, layout.pairs * relations))
        if relations:
            kernels.weigh_relations[everyone](
                *(rows, mentions, rules.select, mixture),
                WIDTH=model.width,
                RELATIONS=relations,
                OVER_RELATIONS=rules.over_relations,
                **pooling_tile(model.width, 4096),
            )
        messages, raw = local.new_zeros(layout.messages), local.new_empty(layout.messages)
        others = [messages, raw, mixture, fields, ids, *uploaded] + [mentions] * bool(relations)
        used = sum(one.nbytes for one in others if one is not None)
        kept, recomputed, size = strips.spans(max(0, model.budget_bytes - used) // 4)
        table = local.new_empty(max(1, size))

        def fill(span: Span) -> None:
            first, tiles = strips.tiles(span.start, span.end)
            kernels.fill_table[(tiles,)](
                *(*strips_plan, first, span.shift, table, model.table, ids, rules.diagonals),
                mixture,
                WIDTH=model.width,
                RELATIONS=relations,
                ECHO=rules.echo or rules.shares_lists,
                num_stages=2,
            )

        def maximise(span: Span) -> None:
            first, tiles = layout.tiles(followed[span.start], followed[span.end])
            kernels.maximise[(tiles,)](
                *(*plan, first, span.shift, table, fields, messages, raw),
                CAVITY=rules.cavity,
                ECHO=rules.echo,
            )

        fill(kept)
        lap("pair table")
        fading = math.log1p(-rules.damping) if rules.damping < 1 else ABSENT
        for done in range(1, rules.iterations + 1):
            maximise(kept)
            for span in recomputed:
                fill(span)
                lap("pair table")
                maximise(span)
                lap("messages")
            echoing = int(rules.echo and done < rules.iterations)  # the beliefs leave it out
            kernels.collect[everyone](
                *(rows, local, raw, messages, fields),
                *(math.log(rules.damping), fading, (1.0 - rules.damping) ** done, echoing),
            )
    kernels.finish[everyone](
        *(rows, fields, out), PROBABILITIES=rules.probabilities, SKIP_LONE=rules.skips_lone_softmax
    )
    lap("messages")
