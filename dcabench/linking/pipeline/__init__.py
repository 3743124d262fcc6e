"""The stages from raw text to entities, and the scoring of their answers."""
