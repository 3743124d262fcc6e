import subprocess
import sys

import pytest

# A server forks a method's helper and three workers. The last does not lead its group yet.
SERVER = """
import os, signal
from dcabench.meters.tree import ProcessTree

def fork_idle():
    if (child := os.fork()) == 0:
        signal.pause()
    return child

helper, earlier = fork_idle(), fork_idle()
os.setpgid(earlier, earlier)
wait, go = os.pipe()
if (worker := os.fork()) == 0:
    os.read(wait, 1)
    names = {helper: "helper", earlier: "earlier", (own := fork_idle()): "own"}
    print(sorted(names.get(pid, "later") for pid in ProcessTree().others()), flush=True)
    os.kill(own, signal.SIGKILL)
    os._exit(0)
later = fork_idle()
os.write(go, b"x")
os.waitpid(worker, 0)
for pid in (helper, earlier, later):
    os.kill(pid, signal.SIGKILL)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the meters are Linux's")
def test_other_workers_are_not_the_methods_even_as_they_start():
    found = subprocess.check_output([sys.executable, "-c", SERVER], text=True, timeout=60)
    assert found.strip() == "['helper', 'own']"
