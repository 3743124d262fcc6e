"""Entity linking: documents, workloads, and the parts that all linkers share."""
