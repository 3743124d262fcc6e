"""A linker for `command`, to copy. It answers each mention's likeliest candidate.

dcabench sweep --methods command --set run='python examples/command_program.py'
"""

import json
import re
import sys

NAME = re.compile(r"\b[A-Z]\w+( [A-Z]\w+)*")


def answer(document: dict) -> dict:
    if "mentions" not in document:  # --input raw: take each capitalised name for a page's title
        found = [
            {"start": name.start(), "end": name.end(), "entity": name[0].replace(" ", "_")}
            for name in NAME.finditer(document["text"])
        ]
        return {"mentions": found}
    lists = [mention["candidates"] for mention in document["mentions"]]
    return {"entities": [candidates[0]["id"] if candidates else None for candidates in lists]}


if __name__ == "__main__":
    # Load your model here: the clock starts after the first answer.
    for line in sys.stdin.buffer:
        print(json.dumps(answer(json.loads(line))), flush=True)
