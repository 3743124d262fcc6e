"""The baselines on a GPU. Node i receives, j sends; a and b are their candidates."""
