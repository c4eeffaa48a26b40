"""Mutual information between groups of columns. `choice.py` is the place to start. All is in nats."""
