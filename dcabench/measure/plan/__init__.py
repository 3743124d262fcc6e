"""What to measure: options become series, and series become a job for each point."""
