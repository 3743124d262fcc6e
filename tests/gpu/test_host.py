"""What the host does: it forms batches within the budget, and never waits for the device."""

import sys
import weakref
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from dcabench.core.interfaces import Runtime
from dcabench.linking.nn.gpu.tensors import Batch
from dcabench.registry import load_method
from dcabench_baselines.lbp.gpu.graph import Graph
from dcabench_baselines.lbp.gpu.layout import STRIP, Layout
from gpu.support import NAMES, check_batch, corpus, loaded

CPU = torch.device("cpu")
aten = torch.ops.aten


class NoHostValues(TorchDispatchMode):
    """Refuses what would wait for a GPU, or copy to it from a Python value."""

    def __torch_dispatch__(self, operation, types, arguments=(), named=None):
        waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
        if operation in (aten.index.Tensor, aten.index_put_.default):
            assert all(one is None or one.dtype != torch.bool for one in arguments[1]), operation
        else:
            assert not waits & set(operation.tags), operation
            assert operation != aten.lift_fresh.default, operation
        return operation(*arguments, **(named or {}))


class NoDownloads(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), named=None):
        if function.__name__ in ("cpu", "numpy", "tolist"):
            assert arguments[0].dtype == torch.uint8, function  # an upload's buffer on the host
        return function(*arguments, **(named or {}))


@pytest.mark.parametrize(
    "wait",
    [
        lambda x: int(x[0]),
        lambda x: x[x > 0],
        lambda x: x.unique(),
        lambda x: x.tolist(),
        lambda x: x + torch.tensor([1.0]),
    ],
)
def test_the_watchers_notice(wait):
    values = torch.ones(3)
    with pytest.raises(AssertionError), NoHostValues(), NoDownloads():
        wait(values)


@pytest.mark.parametrize("name", NAMES)
def test_the_host_does_not_wait_before_the_answers(name):
    data = corpus([[3, 1, 4] * 7, [2, 5] * 6])
    data.documents[0].candidates.ids[8:11] = data.documents[0].candidates.ids[:3]  # a recurrence
    backend = loaded(name, data)
    with NoHostValues(), NoDownloads():
        batch = Batch(data.documents, backend.features, CPU)
        backend.forward(batch)
    for one, other in zip(batch.predictions({}), backend(data.documents), strict=True):
        np.testing.assert_array_equal(one.scores, other.scores)


class MadeUpGraph(TorchDispatchMode):
    """Like a CUDA graph, it repeats the recorded operations on the same memory, without Python."""

    def __init__(self, log):
        super().__init__()
        self.log, self.operations, self.replays = log, [], 0

    def __torch_dispatch__(self, operation, types, arguments=(), named=None):
        result = operation(*arguments, **(named or {}))
        self.operations.append((operation, arguments, named or {}, result))
        return result

    def capture_begin(self, pool, capture_error_mode):
        assert self.log[-1] == "side stream"
        self.log.append("capture" if pool is None else "capture, sharing")
        self.__enter__()

    def capture_end(self):
        self.__exit__(None, None, None)

    def pool(self):
        return (0, 1)

    def replay(self):
        self.replays += 1
        if self.replays == 1:  # recording has run it once, which a real capture would not
            return
        for operation, arguments, named, result in self.operations:
            fresh = operation(*arguments, **named)
            for old, new in zip(tree_leaves(result), tree_leaves(fresh), strict=True):
                if old.data_ptr() != new.data_ptr():
                    old.copy_(new)


class MadeUpStreams(TorchFunctionMode):
    """As in torch, a first product gives a stream a cuBLAS workspace; a dying graph frees it."""

    def __init__(self, patch):
        super().__init__()
        self.log, self.current, self.workspaces = [], "main", set()
        patch.setattr(torch.cuda, "CUDAGraph", self._graph)
        patch.setattr(torch.cuda, "current_stream", lambda *_: self._stream("main"))
        patch.setattr(torch.cuda, "stream", self._on_side_stream)
        patch.setattr("dcabench.dca.gpu.eager._new_stream", lambda _: self._stream("side"))

    def __torch_function__(self, function, types, arguments=(), named=None):
        if function.__name__ in ("matmul", "addmm", "linear"):
            self.workspaces.add(self.current)
        return function(*arguments, **(named or {}))

    def _graph(self):
        graph = MadeUpGraph(self.log)
        weakref.finalize(graph, self.workspaces.discard, "side")
        return graph

    def _stream(self, name):
        return SimpleNamespace(wait_stream=lambda _: self.log.append(f"{name} waits"))

    @contextmanager
    def _on_side_stream(self, _):
        self.log.append("side stream")
        self.current = "side"
        yield
        self.current = "main"


@pytest.mark.parametrize(("limit", "captures"), [(None, 3), (3, 1)])
def test_replaying_one_step_links_the_whole_batch(limit, captures, monkeypatch):
    data = corpus([[3, 1, 4] * 14, [2, 5] * 12])
    values = {"history_limit": limit, "neighbours_per_entity": 5}
    expected = loaded("dca", data, **values)(data.documents)
    log = MadeUpStreams(monkeypatch).log
    backend = loaded("dca", data, **values)
    log.clear()
    for one, other in zip(backend(data.documents), expected, strict=True):
        np.testing.assert_array_equal(one.scores, other.scores)
    kinds = ["capture"] + ["capture, sharing"] * (captures - 1)
    aside = ("side waits", "side stream")
    assert log == [x for kind in kinds for x in (*aside, kind, "main waits", *aside)]


def test_dca_holds_its_cublas_workspaces_from_loading_on(monkeypatch):
    """So they are below the baseline of a measured pass, and never part of its peak."""
    data = corpus([[3, 1] * 4])
    with MadeUpStreams(monkeypatch) as streams:
        backend = loaded("dca", data)
        assert streams.workspaces == {"main", "side"}
        for _ in range(2):  # the second frees the first one's graph
            backend(data.documents)
            assert streams.workspaces == {"main", "side"}
    assert "capture, sharing" in streams.log


def test_the_reference_holds_its_cublas_workspace_from_loading_on(monkeypatch):
    data, method = corpus([[3, 1]]), load_method("dca")
    model = method.build(data, method.settings(), 0)
    with MadeUpStreams(monkeypatch) as streams:
        method.load(model, data, Runtime(backend="reference"))
    assert streams.workspaces == {"main"}


@pytest.mark.parametrize("name", ["dca", "ment-norm"])
def test_the_budget_bounds_the_memory(name):
    def peak_bytes(budget):
        backend = loaded(name, data, budget=budget, **values)
        with torch.profiler.profile(profile_memory=True) as profile:
            backend(data.documents)
        events = profile.profiler.kineto_results.events()
        changes = sorted((one.start_ns(), one.nbytes()) for one in events if one.nbytes())
        return np.cumsum([size for _, size in changes]).max()

    data = corpus([[30] * 40] if name == "ment-norm" else [[30] * 4] * 40)
    values, budget = {"iterations": 1} if name == "ment-norm" else {}, 2 * 2**20
    assert peak_bytes(budget) < budget < peak_bytes(None) / 2


@given(
    counts=st.lists(st.integers(1, 200), min_size=1, max_size=12),
    room=st.integers(0, 300_000),
    echo=st.booleans(),
)
def test_spans_cover_the_table_once_and_fit_their_buffer(counts, room, echo):
    slots = Batch(corpus([counts], width=2).documents, 1, CPU)
    layout = Layout(Graph(slots, None), echo)
    kept, others, size = layout.spans(room)
    starts = layout.rows[:, STRIP]
    strips = (np.cumsum(counts) - np.multiply(counts, not echo)) * counts
    assert size <= max(room, strips.max())
    extents = [layout.tiles(one.start, one.end) for one in (kept, *others)]
    tiles = [range(first, first + count) for first, count in extents]
    assert [tile for some in tiles for tile in some] == list(range(len(layout.tile_nodes)))
    floor = 0
    for span, some in zip((kept, *others), tiles, strict=True):
        nodes = layout.tile_nodes[some]
        assert (starts[nodes] + span.shift >= floor).all()
        assert ((starts + strips)[nodes] + span.shift <= size).all()
        floor = floor or (starts + strips)[nodes].max(initial=0) * (span is kept)


def test_only_the_first_of_a_pieces_equal_lists_gets_pair_scores():
    (whole,) = corpus([[3, 5, 3]]).documents
    pieces = [whole.select(np.array(order)) for order in ([1, 0, 1, 2, 0], [0, 0])]
    graph = Graph(Batch(pieces, 1, CPU), None)
    graph.share_lists()
    assert graph.origins.tolist() == [0, 8, 5, 16, 13, 19, 22]
    leaders = graph.leaders()
    assert (leaders.sizes.tolist(), leaders.origins.tolist()) == ([3, 1], [0, 5, 13, 19])


def test_without_triton_batched_torch_serves(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    monkeypatch.setitem(sys.modules, "triton", None)
    assert check_batch("deep-ed", corpus([[2, 3]]), "cpu").implementation == "batched torch"
