"""The `ranvier` command."""

from ranvier.cli.commands import main

__all__ = ["main"]
