"""Tasks, their keys and checkpoints, and who runs them. Nothing here knows what a task is for."""
