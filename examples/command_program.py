"""A linker for `command`, to copy. It answers each mention's likeliest candidate.

dcabench sweep --methods command --set run='python examples/command_program.py'
"""

import json
import sys

# Load your model here: the clock starts after the first answer.

for line in sys.stdin.buffer:
    mentions = json.loads(line)["mentions"]
    entities = [one["candidates"][0]["id"] if one["candidates"] else None for one in mentions]
    print(json.dumps({"entities": entities}), flush=True)
