"""Running scenarios: their steps, their verdicts, and the evidence for them."""
