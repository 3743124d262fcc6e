"""Documents with text, the knowledge base, candidates, and the readers of their files."""
