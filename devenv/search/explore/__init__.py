"""Looking for an operator's bugs: faults and edits, judged against clean runs."""
