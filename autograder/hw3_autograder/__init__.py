"""The instructor's half of the kit. Students never receive this package."""
