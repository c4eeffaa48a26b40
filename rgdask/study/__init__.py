"""From a config to a plan, through its stages, to a result. `run.py` reads top to bottom."""
