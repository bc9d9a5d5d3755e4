"""How a step is split among threads."""
