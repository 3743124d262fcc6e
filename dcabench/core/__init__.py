"""What every layer shares: errors, the method interface, records and files."""
