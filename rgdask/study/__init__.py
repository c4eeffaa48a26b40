"""The stages of a run. `run.py` reads top to bottom."""
