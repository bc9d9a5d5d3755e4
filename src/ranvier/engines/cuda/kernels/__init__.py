"""What one thread does. Sizes are Python integers here, and so constants in the emitted code."""
