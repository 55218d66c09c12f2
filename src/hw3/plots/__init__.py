"""Figures and the explorer. Import the module that you need. static/ holds the front end."""
