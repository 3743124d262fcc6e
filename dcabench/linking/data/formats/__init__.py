"""Readers of the file formats that `prepare` and `--workload` accept."""
