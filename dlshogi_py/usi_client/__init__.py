"""Driving another engine's process over USI."""
