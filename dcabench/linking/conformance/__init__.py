"""Conformance cases, which are stored inputs with expected outputs, and `verify`'s checks."""
