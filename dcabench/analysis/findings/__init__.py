"""What the measurements imply: growth laws, crossovers, choices under a budget, seed averages."""
