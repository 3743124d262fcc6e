"""A plug-in that reads a mapped file, as a linker on a large knowledge base does."""

import mmap
import os

from dcabench import TextLinker

MAPPED_BYTES, WORKING_BYTES = 64 << 20, 8 << 20


class Mapping(TextLinker):
    def setup(self):
        with open(os.environ["MAPPED_FILE"], "rb") as file:  # noqa: PTH123
            self.table = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def link(self, document):
        if document.id == "3":  # a document in the middle, which no warm-up reads
            self.table[:: mmap.PAGESIZE]
        working = b"x" * WORKING_BYTES
        return [None for _ in document.mentions if working]
