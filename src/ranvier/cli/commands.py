"""The commands and their options. Each imports its work only when run, so that --help is quick."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from ranvier.cli.terminal import INTERRUPTED, say

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Importing Rich would double the time that --help takes.
    context_settings={"help_option_names": ["-h", "--help"]},
)


def main() -> None:
    app(prog_name="ranvier")


def _show_version(wanted: bool) -> None:
    if wanted:
        import ranvier

        print(f"ranvier {ranvier.__version__}")
        raise typer.Exit


@app.callback()
def ranvier(
    version: Annotated[
        bool, Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Dense neural networks, from a table or a folder of IDX images to a saved model."""


@app.command()
def train(
    data: Annotated[
        Path, Argument(help="A CSV or TSV file, or a folder of IDX files; plain or gzipped.")
    ],
    *,
    out: Annotated[Path, Option(metavar="FILE", help="Where to save the model.")],
    target: Annotated[
        str | None, Option(metavar="COLUMN", help="The table's column to predict.")
    ] = None,
    task: Annotated[
        Literal["classification", "regression"] | None,
        Option(help="[default: chosen from the target]"),
    ] = None,
    drop: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Leave a column out. Repeat for more.")
    ] = None,
    categorical: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Read a column as categories. Repeat for more."),
    ] = None,
    decimal: Annotated[
        Literal["point", "comma"] | None,
        Option(help="The decimal mark. [default: as the file shows]"),
    ] = None,
    dates: Annotated[
        Literal["day-first", "month-first"] | None,
        Option(help="How to read 01/02/2024. [default: as the file shows]"),
    ] = None,
    encoding: Annotated[str, Option(metavar="NAME", help="The table's encoding.")] = "utf-8",
    hidden: Annotated[
        str, Option(metavar="WIDTHS", help="The hidden layers' widths, or 'none'.")
    ] = "128,128",
    activation: Annotated[
        str, Option(metavar="NAME", help="relu, tanh, logistic, gelu, mish and others.")
    ] = "relu",
    solver: Annotated[
        str, Option(metavar="NAME", help="adam, adamw, sgd, adagrad, rmsprop or lbfgs.")
    ] = "adam",
    epochs: Annotated[int, Option(min=1, metavar="N", help="The most epochs.")] = 500,
    patience: Annotated[
        int, Option(min=1, metavar="N", help="Stop after more epochs than this without a gain.")
    ] = 20,
    batch_size: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Rows in a step. [default: 16 to 256, by the data's size]"),
    ] = None,
    learning_rate: Annotated[float, Option(metavar="RATE", help="The size of a step.")] = 0.001,
    holdout: Annotated[
        float | None,
        Option(
            metavar="SHARE",
            help="The share of rows kept from training, to stop by and to score. "
            "[default: 0.2, up to 5,000 rows]",
        ),
    ] = None,
    seed: Annotated[
        int, Option(min=0, max=2**32 - 1, metavar="N", help="The same seed gives the same model.")
    ] = 0,
    threads: Annotated[
        int | None, Option(min=1, metavar="N", help="The most threads. [default: as many as pay]")
    ] = None,
) -> None:
    """Train a network, score it on held-out rows, and save it.

    Ctrl-C stops the training, and saves the best model so far.
    """
    with _mistakes_in_one_line():
        from ranvier.cli.options import NetworkOptions, TableOptions
        from ranvier.cli.train import train

        table = TableOptions(target, task, drop or [], categorical or [], decimal, dates, encoding)
        network = NetworkOptions(
            hidden, activation, solver, epochs, patience, batch_size, learning_rate, seed, threads
        )
        train(data, out, table, network, holdout)


@contextmanager
def _mistakes_in_one_line() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        raise typer.Exit(INTERRUPTED) from None
    except (ValueError, OSError, MemoryError) as error:
        from ranvier.cli.mistakes import explain

        say(f"error: {explain(error)}")
        raise typer.Exit(1) from None
