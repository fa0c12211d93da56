"""The node readiness controller."""
