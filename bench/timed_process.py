"""What a `Contender` runs. It uses only what every release has, and so runs on any."""

import sys
import time
from dataclasses import fields, replace
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from dcabench.core.interfaces import Runtime, Selection
from dcabench.registry import load_method, load_task


@cache
def _load(workload: str, candidates: int) -> Any:
    return load_task("linking").open(workload).load(Selection(candidates=candidates))


def _rebuild(like: Any, arrays: dict[str, Any]) -> Any:
    ragged, values = type(like.candidates), {f.name: arrays[f.name] for f in fields(like)}
    return replace(like, **{k: ragged(*v) if type(v) is tuple else v for k, v in values.items()})


def _serve(connection: Connection, source: Path) -> None:
    while True:
        try:
            request = connection.recv()
        except EOFError:
            return
        if request is not None:
            name, workload, candidates, arrays = request
            data, method = _load(workload, candidates), load_method(name)
            documents = [_rebuild(data.documents[0], one) for one in arrays] or data.documents
            model = method.build(data, method.settings(), 0)
            link: Any = method.load(model, data, Runtime(backend="tuned", threads=1))
            if not Path(sys.modules[type(link).__module__].__file__ or "").is_relative_to(source):
                sys.exit(f"{name} was not imported from {source}")
            threadpool_limits(1)
        start = time.process_time()
        answers = [link([document])[0] for document in documents]
        taken = time.process_time() - start
        connection.send(np.concatenate([one.choices for one in answers]) if request else taken)


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])), Path(sys.argv[2]))
