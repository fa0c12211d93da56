"""`up --watch`: redoing what a changed file affects."""
