"""A pytest-benchmark suite of the bundled methods, with exact counts of memory and operations."""
