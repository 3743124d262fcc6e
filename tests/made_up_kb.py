"""A store and a name index of made-up entities, in the tests' cache."""

import tempfile
from pathlib import Path

from dcabench.core.cache import cache_root
from dcabench.linking.data.workloads.text_store import save_entities
from dcabench.linking.kb.name_index import NameIndex, write_training_names
from dcabench.linking.kb.name_table import NameTable, write_known_names


def new_folder():
    cache_root().mkdir(parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(dir=cache_root()))


def stored(entities):
    return save_entities(new_folder(), entities)


def name_index(entities, training=()):
    store, folder = stored(entities), new_folder()
    write_known_names(folder / "names", store.in_order())
    known = NameTable(folder / "names")
    write_training_names(folder / "labels", training, store, known)
    return NameIndex(store, known, folder / "labels")
