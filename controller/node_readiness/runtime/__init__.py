"""What any controller needs. Nothing here knows of rules or taints."""
