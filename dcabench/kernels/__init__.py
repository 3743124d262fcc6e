"""Compiled building blocks that every tuned CPU backend shares. They know no task."""
