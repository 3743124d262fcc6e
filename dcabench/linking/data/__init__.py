"""Corpora: their documents and readers, the workloads made of them, and `prepare`."""
