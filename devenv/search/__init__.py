"""Making scenarios: by recording, by shrinking, and by exploring."""
