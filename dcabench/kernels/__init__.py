"""Compiled building blocks that every tuned CPU backend shares. None is specific to a task."""
