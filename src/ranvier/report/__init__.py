"""Plots of a model, the page that gathers them, and its display in a notebook."""
