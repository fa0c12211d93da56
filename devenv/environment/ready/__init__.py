"""The post-apply stage: what must hold before a component counts as ready."""
