"""Running calls, and showing what they return."""
