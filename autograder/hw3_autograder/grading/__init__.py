"""Grading a class: `imports` keeps the submitted files, and `batch` grades and publishes them."""
