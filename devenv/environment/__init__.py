"""Bringing an environment up and down, and what it remembers in between."""
