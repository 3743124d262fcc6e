"""Time, memory and energy benchmarks for collective entity linking."""
