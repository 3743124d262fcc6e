"""Timing: workers that take turns, and the rules for when they have taken enough."""
