"""Benchmarks for a real GPU: sharing.py and overhead.py."""
