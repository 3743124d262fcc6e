"""From text to the id arrays and vectors that word-vector linkers read."""
