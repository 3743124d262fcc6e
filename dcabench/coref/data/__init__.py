"""Coreference documents: their file formats, splits and workloads."""
