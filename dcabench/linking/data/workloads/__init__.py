"""The workloads that `--workload` names, each of which gives both text and id arrays."""
