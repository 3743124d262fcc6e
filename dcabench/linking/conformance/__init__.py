"""Numeric cases that pin down each linker, and the checks behind `verify`."""
