"""Readers of the data sets that `--workload` names."""
