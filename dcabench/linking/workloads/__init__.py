"""What `--workload` names: each joins a source of text to its id arrays."""
