"""A linker whose every call takes over 10 s, and adds a line to a file."""

import os
import time
from pathlib import Path

from dcabench.linking.data.text import TextDocument
from dcabench.linking.text_linker import TextLinker

CALL_LOG = "SLOW_LINKER_LOG"  # the variable that names the file


class Slow(TextLinker):
    def link(self, document: TextDocument) -> list[str | None]:
        with Path(os.environ[CALL_LOG]).open("a") as log:
            print(document.id, file=log)
        time.sleep(10.1)
        return [None] * len(document.mentions)
