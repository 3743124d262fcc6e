"""What the scripts that check targets share."""
