"""What must hold before a component counts as ready. It only reads the cluster."""
