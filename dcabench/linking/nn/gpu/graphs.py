"""Repeats a step of many small operations as a CUDA graph, at one launch each time."""

import gc
from collections.abc import Callable

import torch

_WORTH_A_GRAPH = 4  # repeats; capturing costs about as much as two or three eager steps


class Repeater:
    """Captures afresh on each call, so no buffer has to keep its address or shape."""

    def __init__(self, device: torch.device) -> None:
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None  # type: ignore[no-untyped-call]
        # Never replayed again. It keeps its memory pool alive, for the next capture to reuse.
        self._latest: torch.cuda.CUDAGraph | None = None

    @property
    def captures(self) -> bool:
        return self._stream is not None

    def __call__(self, step: Callable[[], None], times: int) -> None:
        """`step` must keep all its state, its count included, in tensors that outlive it."""
        if self._stream is None or times <= _WORTH_A_GRAPH:
            for _ in range(times):
                step()
            return
        main, graph = torch.cuda.current_stream(), torch.cuda.CUDAGraph()
        self._stream.wait_stream(main)
        with torch.cuda.stream(self._stream):
            step()  # the warm-up: cuBLAS sets up its workspace for this stream
            self._capture(graph, step)
        main.wait_stream(self._stream)
        for _ in range(times - 1):
            graph.replay()
        self._latest = graph  # only now: dropping a graph may free that stream's workspace

    def _capture(self, graph: torch.cuda.CUDAGraph, step: Callable[[], None]) -> None:
        """Record `step` without running it. `torch.cuda.graph` would wait, and empty the cache."""
        pool = None if self._latest is None else self._latest.pool()
        collecting = gc.isenabled()
        graph.capture_begin(pool=pool, capture_error_mode="thread_local")
        gc.disable()  # destroying some other graph would spoil the capture
        try:
            step()
        finally:
            if collecting:
                gc.enable()
            graph.capture_end()
