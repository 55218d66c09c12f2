"""The Gradescope autograder: `build` makes its zip, and `results` runs inside it."""
