"""Dense neural networks with hand-derived backpropagation."""
