"""Checks of cugate on a real GPU; check.py runs them."""
