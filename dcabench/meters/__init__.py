"""Meters for time, memory and energy. They measure a callable and know no task."""
