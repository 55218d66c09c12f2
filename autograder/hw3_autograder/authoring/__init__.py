"""A course folder: where its files are, its settings, its homework, and releasing that homework."""
