"""Linkers outside dcabench: a program on a pipe, or a web service. See docs/services.md."""

from dcabench_baselines.external.command import Command
from dcabench_baselines.external.nif import Nif
from dcabench_baselines.external.service import Http

__all__ = ["Command", "Http", "Nif"]
