"""Building, starting and stopping the process of a component, with or without `up`."""
