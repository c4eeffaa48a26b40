"""What a result holds: its variables, and how its models are stored and read back."""
