"""The parts of the regression gate, `bench/gate.py`."""
