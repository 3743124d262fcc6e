"""Statistics, tables and figures, made from stored runs alone."""
