"""The mathematics: fitting invertible maps to (component, vector) arrays and measuring what they remove."""
