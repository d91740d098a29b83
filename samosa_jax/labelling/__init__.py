"""The loop with a person, and the project folder."""
