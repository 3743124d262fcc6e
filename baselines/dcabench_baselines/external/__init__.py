"""Linkers outside dcabench: a program on a pipe, or a NIF service. See docs/services.md."""

from dcabench_baselines.external.command import Command
from dcabench_baselines.external.nif import Nif

__all__ = ["Command", "Nif"]
