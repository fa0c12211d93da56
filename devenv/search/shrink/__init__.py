"""Making a scenario as small as it can be while it gives the same verdict for the same reason."""
