"""A program for `command` that does what a document's id says. Arguments act before it reads."""

import json
import os
import signal
import subprocess
import sys
import time

SLEEPER = "import signal, time; signal.signal(15, {}); print(flush=True); time.sleep(600)"


def say(text):
    sys.stdout.buffer.write(text)
    sys.stdout.flush()


def descendants(handler="signal.SIG_DFL"):
    """A child, and a daemon: a grandchild in a session of its own whose parent has gone."""
    sleeper = [sys.executable, "-S", "-c", SLEEPER.format(handler)]
    launcher = f"import subprocess; subprocess.Popen({sleeper}, start_new_session=True)"
    for words in (sleeper, [sys.executable, "-S", "-c", launcher]):
        process = subprocess.Popen(words, stdout=subprocess.PIPE)
        process.stdout.readline()
    process.wait()


def crash():
    subprocess.Popen(["sleep", "600"])  # which keeps stdout open
    print("first\n" * 10**4, "the model is on fire", *sys.argv[1:], file=sys.stderr, flush=True)
    os._exit(3)


ACTS = {
    "slow": lambda: time.sleep(0.3),
    "hang": lambda: (print("thinking", file=sys.stderr, flush=True), time.sleep(600)),
    "crash": crash,
    "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "quit": sys.exit,
    "chatter": lambda: print("x" * (8 << 20), file=sys.stderr),
    "flood": lambda: [say(b"x" * (1 << 20)) for _ in range(100)],
    "drip": lambda: [(say(b"{"), time.sleep(0.01)) for _ in range(3000)],
    "blank": lambda: [(say(b"\n"), time.sleep(0.01)) for _ in range(3000)],
    "descendants": descendants,
    "stubborn": lambda: descendants("signal.SIG_IGN"),
    "banner": lambda: say(b"Loading the model\n"),
}

for word in sys.argv[1:]:
    ACTS.get(word, str)()
for line in sys.stdin.buffer:
    document = json.loads(line)
    ACTS.get(document["id"], str)()
    if document["id"] == "say":
        say(document["text"].encode("latin-1"))
    elif document["id"] == "late":
        say(b'{"entities": [null]}\n')
        time.sleep(0.05)
        say(b'{"entities": ["again"]}\n')
    else:
        seen = json.dumps({"document": document, "argv": sys.argv[1:], "env": dict(os.environ)})
        entities = [seen if document["id"] == "echo" else m["text"] for m in document["mentions"]]
        say(json.dumps({"entities": entities}).encode() + b"\n")
