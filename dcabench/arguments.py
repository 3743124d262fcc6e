"""What users' words for devices and methods mean, for commands that start no workers."""

from dcabench.runner import devices
from dcabench.runner.options import check_device


def find_device(asked: str) -> str:
    device = asked.strip().lower()
    check_device(device)
    return devices.find_device(device)[0]


def method_key(asked: str) -> str:
    """Installed methods are named in lower case; `module:Class` keeps its own."""
    return asked.strip() if ":" in asked else asked.strip().lower()
