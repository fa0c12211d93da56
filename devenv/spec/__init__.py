"""The environment and scenario file formats, and YAML as kubectl reads it."""
