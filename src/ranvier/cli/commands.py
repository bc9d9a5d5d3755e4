"""The commands and their options. Each imports its work only when run, so that --help is quick."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from ranvier.cli.terminal import INTERRUPTED, PIPE_CLOSED, note, say

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Importing Rich would double the time that --help takes.
    context_settings={"help_option_names": ["-h", "--help"]},
)


def main() -> None:
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="ranvier", standalone_mode=False))
    except Exception as error:
        if not hasattr(error, "format_message"):  # Typer gives no name to its errors of usage.
            raise
        say(f"error: {' '.join(error.format_message().split())} (see --help)")
        sys.exit(2)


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
    """Dense neural networks, from a table or a folder of pictures to a model at work."""


def _option(metavar: str | None, help: str, **settings: Any) -> Any:
    return Option(metavar=metavar, help=help, show_default=False, **settings)


Data = Annotated[
    Path,
    Argument(help="CSV or TSV (- is standard input), Parquet, Excel, .npz; or a folder of files."),
]
Model = Annotated[Path, Argument(help="A file from `ranvier train` or from `model.save`.")]
Json = Annotated[bool, Option("--json", help="Give the result as JSON.")]
Report = Annotated[Path | None, _option("FILE", "Also write an HTML page of scores and plots.")]
Decimal = Annotated[
    Literal["point", "comma"] | None, _option(None, "The decimal mark, if the file leaves it open.")
]
Dates = Annotated[
    Literal["day-first", "month-first"] | None,
    _option(None, "How to read 01/02/2024, if the file leaves it open."),
]
Encoding = Annotated[str, Option(metavar="NAME", help="The encoding of a CSV file.")]
Sheet = Annotated[str | None, _option("NAME", "The workbook's sheet. [default: the first]")]
NoHeader = Annotated[bool, Option("--no-header", help="The table's columns are x0, x1 and so on.")]


@app.command()
def train(
    data: Data,
    *,
    out: Annotated[Path, _option("FILE", "Where to save the model.")],
    target: Annotated[list[str] | None, _option("COLUMN", "The table's column to predict.")] = None,
    effort: Annotated[
        Literal["fast", "default", "best"] | None, _option(None, "How hard to try.")
    ] = None,
    time_limit: Annotated[float | None, _option("SECONDS", "Shorten the training to this.")] = None,
    seed: Annotated[
        int, Option(min=0, max=2**32 - 1, metavar="N", help="The same seed gives the same model.")
    ] = 0,
    test: Annotated[
        Path | None, _option("DATA", "Rows to score at the end, and not to learn.")
    ] = None,
    report: Report = None,
    json: Json = False,
    task: Annotated[
        Literal["classification", "regression"] | None,
        _option(None, "[default: chosen from the target]"),
    ] = None,
    metric: Annotated[
        str | None, _option("NAME", "What to aim for: accuracy, roc_auc, mae and others.")
    ] = None,
    drop: Annotated[
        list[str] | None, _option("COLUMN", "Leave a column out. Repeat for more.")
    ] = None,
    categorical: Annotated[
        list[str] | None, _option("COLUMN", "Read a column as categories. Repeat for more.")
    ] = None,
    group: Annotated[
        str | None,
        _option("COLUMN", "Hold out whole groups, such as customers, to score on new ones."),
    ] = None,
    time: Annotated[
        str | None, _option("COLUMN", "Hold out the latest rows, to score on the future.")
    ] = None,
    augment: Annotated[
        bool, Option("--augment", help="Shift, turn and warp grey pictures.")
    ] = False,
    picture_size: Annotated[
        str | None, _option("WxH", "Resize PNG and JPEG files. [default: up to 64 a side]")
    ] = None,
    decimal: Decimal = None,
    dates: Dates = None,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
    no_header: NoHeader = False,
    threads: Annotated[int | None, _option("N", "The most threads.", min=1)] = None,
    device: Annotated[
        str, Option(metavar="NAME", help="Where to train: cpu, cuda, or cuda:N for GPU number N.")
    ] = "cpu",
    max_memory: Annotated[
        str | None,
        _option("SIZE", "Stream a table that needs more, such as 2GB. [default: half of all]"),
    ] = None,
    checkpoint: Annotated[
        str | None, _option("PATH", "Save training here, so that the same command can carry on.")
    ] = None,
    checkpoint_interval: Annotated[
        float | None, _option("SECONDS", "Between checkpoints. [default: 30 or more]", min=0)
    ] = None,
    scheduler: Annotated[
        str | None, _option("ADDRESS", "Train on the Dask cluster of this scheduler.")
    ] = None,
    hidden: Annotated[
        str | None, _option("WIDTHS", "One network: its hidden layers, or none. [default: 128,128]")
    ] = None,
    activation: Annotated[
        str | None, _option("NAME", "One network: relu, tanh, gelu and others. [default: relu]")
    ] = None,
    solver: Annotated[
        str | None, _option("NAME", "One network: adam, sgd, lbfgs and others. [default: adam]")
    ] = None,
    epochs: Annotated[
        int | None, _option("N", "One network: the most epochs. [default: 500]", min=1)
    ] = None,
    patience: Annotated[
        int | None, _option("N", "One network: epochs to wait for a gain. [default: 20]", min=1)
    ] = None,
    batch_size: Annotated[
        int | None, _option("N", "One network: rows in a step. [default: 16 to 256]", min=1)
    ] = None,
    learning_rate: Annotated[
        float | None, _option("RATE", "One network: the size of a step. [default: 0.001]")
    ] = None,
    holdout: Annotated[
        float | None, _option("SHARE", "One network: rows to stop by and to score. [default: 0.2]")
    ] = None,
) -> None:
    """Train a model, score it on held-out rows, and save it.

    The model is an ensemble that needs no tuning, unless an option describes one network.
    Ctrl-C stops the training, and saves the model so far.
    """
    with _mistakes_in_one_line(is_training=True):
        from ranvier.cli.options import DataOptions, FileOptions, Recipe, choose_recipe

        if len(target or []) > 1:
            raise ValueError("--target takes one column: train a model for each")
        name = target[0] if target else None
        options = DataOptions(
            name, task, drop or [], categorical or [], group, time, test, picture_size
        )
        file = FileOptions(decimal, dates, encoding, sheet, no_header)
        recipe = choose_recipe(
            Recipe(
                seed,
                threads,
                time_limit,
                device,
                scheduler,
                max_memory,
                checkpoint,
                checkpoint_interval,
            ),
            {"effort": effort, "metric": metric, "augment": augment or None},
            {"hidden": hidden, "activation": activation, "solver": solver, "epochs": epochs}
            | {"patience": patience, "batch_size": batch_size, "learning_rate": learning_rate}
            | {"holdout": holdout},
        )
        from ranvier.cli.cluster import connected
        from ranvier.cli.train import train

        with connected(scheduler):
            train(data, options, file, recipe, out, report, json)


@app.command()
def predict(
    model: Model,
    data: Data = Path("-"),
    *,
    out: Annotated[
        Path | None, _option("FILE", "Where to write. [default: standard output]")
    ] = None,
    keep: Annotated[
        list[str] | None, _option("COLUMN", "Copy a column to the output. Repeat for more.")
    ] = None,
    coverage: Annotated[
        float | None, _option("SHARE", "How many true amounts the intervals hold. [default: 0.9]")
    ] = None,
    only_prediction: Annotated[
        bool, Option("--only-prediction", help="Leave out probabilities and intervals.")
    ] = False,
    decimal: Decimal = None,
    dates: Dates = None,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
    no_header: NoHeader = False,
) -> None:
    """Write CSV with a prediction for each row or picture."""
    with _mistakes_in_one_line():
        from ranvier.cli.options import FileOptions
        from ranvier.cli.predict import Wishes, predict

        file = FileOptions(decimal, dates, encoding, sheet, no_header)
        predict(model, data, out, file, Wishes(keep or [], coverage, only_prediction))


@app.command()
def evaluate(
    model: Model,
    data: Data,
    *,
    target: Annotated[
        list[str] | None, _option("COLUMN", "The column of true values. [default: as in training]")
    ] = None,
    report: Report = None,
    json: Json = False,
    decimal: Decimal = None,
    dates: Dates = None,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
    no_header: NoHeader = False,
) -> None:
    """Score a model on rows whose targets are known."""
    with _mistakes_in_one_line():
        from ranvier.cli.evaluate import evaluate
        from ranvier.cli.options import FileOptions

        file = FileOptions(decimal, dates, encoding, sheet, no_header)
        evaluate(model, data, target or [], file, report, json)


@app.command()
def inspect(model: Model, *, json: Json = False) -> None:
    """Show what a model takes and gives, and how well it did."""
    with _mistakes_in_one_line():
        from ranvier.cli.inspection import inspect

        inspect(model, json)


@app.command()
def export(
    model: Model, *, out: Annotated[Path, _option("FILE", "Where to write the ONNX file.")]
) -> None:
    """Write a model, with its preprocessing, as an ONNX file."""
    with _mistakes_in_one_line():
        from ranvier.cli.export import export

        export(model, out)


@contextmanager
def _mistakes_in_one_line(is_training: bool = False) -> Iterator[None]:
    from ranvier.engines.interface import DeviceError

    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *place: note(str(message))
            yield
    except KeyboardInterrupt:
        raise typer.Exit(INTERRUPTED) from None
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit.
        raise typer.Exit(PIPE_CLOSED) from None
    except (ValueError, OSError, MemoryError, ImportError, DeviceError) as error:
        from ranvier.cli.mistakes import explain

        say(f"error: {explain(error, is_training)}")
        raise typer.Exit(1) from None
