"""The `helm` component."""
