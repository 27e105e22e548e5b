"""Numbered games handed to workers, here or on Ray."""
