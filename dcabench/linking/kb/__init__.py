"""Knowledge bases: the readers behind `prepare --kb`, and the index of entities' names."""
