"""Brings nodes and rules to what was decided, and tells of it."""
