"""Plans a sweep, and measures its points in isolated processes."""
