"""Nodes, rules and selectors as immutable values."""
