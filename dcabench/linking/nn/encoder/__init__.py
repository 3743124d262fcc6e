"""A pretrained transformer: finding it, running it, and using it as a linker's local model.

Axes: `b` sequences, `t` subword tokens, `r` outputs that are read, `h` their width.
"""
