"""`prepare`: from the field's own files to a `jsonl` workload."""
