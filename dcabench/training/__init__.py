"""Trains any method that has a learner, and repeats the paper's ablations."""
