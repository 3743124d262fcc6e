"""What the trials of `duel` and the gate plant, and the load that they run beside."""
