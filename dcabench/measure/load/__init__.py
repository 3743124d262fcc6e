"""Measures a point under load: documents arrive at random, and wait for a free worker."""
