"""Rows on their way to training: datasets, splits, and streaming from disk."""
