"""`Listener`, where users of the Auto estimators look for it."""

from ranvier.training.progress import Listener

__all__ = ["Listener"]
