"""The workings of `duel`: two versions of a method, side by side."""
