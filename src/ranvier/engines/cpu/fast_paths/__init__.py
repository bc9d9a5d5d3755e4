"""Passes for shapes at which the general ones waste most of their time."""
