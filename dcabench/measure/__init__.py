"""The measuring engine under `sweep`, `duel` and the gate. Start at `engine.py`."""
