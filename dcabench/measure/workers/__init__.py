"""The isolated processes in which methods run, and their limits."""
