"""Normalises the device and method names given to commands that start no workers."""

from dcabench.runner import devices
from dcabench.runner.options import check_device


def find_device(asked: str) -> str:
    device = asked.strip().lower()
    check_device(device)
    return devices.find_device(device)[0]


def method_key(asked: str) -> str:
    """Normalise a method's name: lower case, except that `module:Class` keeps its case."""
    return asked.strip() if ":" in asked else asked.strip().lower()
