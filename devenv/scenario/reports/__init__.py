"""Results as text, Markdown, HTML and JUnit XML."""
