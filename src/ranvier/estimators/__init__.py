"""scikit-learn's conventions, around the training loop."""
