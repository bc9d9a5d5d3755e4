"""From the shell's words to a command's options, its work, and an exit status.

A command's module is imported only when it is run, so that --help is quick.
"""

import io
import sys
import warnings
from contextlib import redirect_stderr
from importlib import import_module
from typing import Annotated, Any

import typer

from ranvier.cli import options
from ranvier.cli.console import PIPE_CLOSED, LossyStream, Signals, note, say

_COMMANDS = {
    options.Train: "train",
    options.Predict: "predict",
    options.Evaluate: "evaluate",
    options.Inspect: "inspect",
    options.Export: "export",
}


def _run(given: Any, version: bool) -> None:
    from ranvier.engines.interface import DeviceError

    module = import_module(f"ranvier.cli.{_COMMANDS[type(given)]}")
    with redirect_stderr(LossyStream(sys.stderr or io.StringIO())), warnings.catch_warnings():
        warnings.showwarning = lambda message, *place: note(message)
        signals = Signals()
        try:
            with signals:
                module.run(given)
        except (Exception, KeyboardInterrupt) as error:
            # A library may turn the interruption into an error of its own.
            if signals.received or isinstance(error, KeyboardInterrupt):
                raise typer.Exit(signals.exit_status) from None
            if isinstance(error, BrokenPipeError):
                raise typer.Exit(PIPE_CLOSED) from None
            if not isinstance(
                error, ValueError | OSError | MemoryError | ImportError | DeviceError
            ):
                raise
            say(": ".join(["error", *getattr(error, "__notes__", []), _cause(error)]))
            raise typer.Exit(1) from None


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return options.in_options(error) or "there is not enough memory"


app = typer.Typer(
    result_callback=_run,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Importing Rich would double the time that --help takes.
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _options, _name in _COMMANDS.items():
    app.command(_name)(_options)


def _show_version(wanted: bool) -> None:
    if wanted:
        import ranvier

        print(f"ranvier {ranvier.__version__}")
        raise typer.Exit


@app.callback()
def ranvier(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Dense neural networks, from a table or a folder of images to a model at work."""


def run_from_shell() -> None:
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="ranvier", standalone_mode=False))
    except Exception as error:
        if not hasattr(error, "format_message"):  # Typer gives no name to its errors of usage.
            raise
        say(f"error: {' '.join(error.format_message().split())} (see --help)")
        sys.exit(2)
