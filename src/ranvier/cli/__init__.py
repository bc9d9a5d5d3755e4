"""The `ranvier` command."""

import os
import signal


def main() -> None:
    # Until a command is at work there is nothing to clean up, and an import may swallow an error.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, lambda number, frame: os._exit(128 + number))
    from ranvier.cli.commands import run_from_shell

    run_from_shell()
