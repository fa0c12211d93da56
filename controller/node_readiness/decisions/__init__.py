"""All that the controller decides, as pure functions."""
