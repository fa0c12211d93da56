"""A host process in the place of a Deployment's pods."""
