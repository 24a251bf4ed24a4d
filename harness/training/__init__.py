"""One training loop for every reader. It reports through an observer, and knows of no store."""
