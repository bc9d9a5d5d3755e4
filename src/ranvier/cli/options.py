"""Each command's options, as a dataclass that Typer fills in, and their names in messages.

Nothing slow is imported here, since --help needs this module.
"""

import re
import shlex
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

if TYPE_CHECKING:
    from ranvier.data.loading import DataFile
    from ranvier.messages import Argument

_OPTION_FOR = {
    "date_order": "dates",
    "groups": "group",
    "hidden_layer_sizes": "hidden",
    "image_size": "picture_size",
    "learning_rate_init": "learning_rate",
    "max_iter": "epochs",
    "n_iter_no_change": "patience",
    "n_jobs": "threads",
    "pos_label": "positive",
    "random_state": "seed",
    "sample_weight": "weight",
    "times": "time",
    "y": "target",
}
"""For each argument that has another name in Python."""

_WORD_FOR: dict[str, dict[Any, str]] = {
    "decimal": {".": "point", ",": "comma"},
    "dates": {f"{part}_first": f"{part}-first" for part in ("day", "month", "year")},
}
"""For each value that is written otherwise in Python."""


def _option(metavar: str | None, help: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False, **settings)


Data = Annotated[
    Path,
    typer.Argument(
        help="CSV or TSV (- is standard input), Parquet, Excel, .npz; or a folder of files."
    ),
]
Model = Annotated[Path, typer.Argument(help="A file from `ranvier train` or from `model.save`.")]
Json = Annotated[bool, _option(None, "Give the result as JSON.", "--json")]
Weight = Annotated[str | None, _option("COLUMN", "How much each row counts.")]
Threshold = Annotated[
    float | None,
    _option("P", "Predict the positive class from this probability. [default: the model's]"),
]
Coverage = Annotated[
    float | None, _option("SHARE", "How many true values the intervals hold. [default: 0.9]")
]
Report = Annotated[Path | None, _option("FILE", "Also write an HTML page of scores and plots.")]


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """How a table is written."""

    decimal: Annotated[
        Literal["point", "comma"] | None,
        _option(None, "The decimal mark, if the file leaves it open."),
    ] = None
    dates: Annotated[
        Literal["day-first", "month-first", "year-first"] | None,
        _option(None, "How to read 01/02/03, if the file leaves it open."),
    ] = None
    delimiter: Annotated[
        str | None, _option("MARK", "Between cells: a character, tab or space. [default: found]")
    ] = None
    encoding: Annotated[str, _option("NAME", "Of a text file. [default: utf-8]")] = "utf-8"
    sheet: Annotated[str | None, _option("NAME", "The workbook's sheet. [default: the first]")] = (
        None
    )
    no_header: Annotated[
        bool, _option(None, "The table's columns are x0, x1 and so on.", "--no-header")
    ] = False

    def file(self, path: Path, categorical: list[str] | None = None) -> "DataFile":
        from ranvier.data.loading import DataFile
        from ranvier.features import Hints

        decimal, order = (
            {word: value for value, word in _WORD_FOR[name].items()}.get(getattr(self, name))
            for name in ("decimal", "dates")
        )
        return DataFile(
            path,
            header=not self.no_header,
            sheet=self.sheet,
            delimiter=self.delimiter,
            encoding=self.encoding,
            hints=Hints(tuple(categorical or ()), decimal, order),
        )


@dataclass(frozen=True, kw_only=True)
class _Learning:
    data: Data
    out: Annotated[Path, _option("FILE", "Where to save the model.")]
    target: Annotated[
        list[str] | None, _option("COLUMN", "The column to predict. Repeat for more.")
    ] = None
    task: Annotated[
        Literal["classification", "regression"] | None,
        _option(None, "[default: chosen from the target]"),
    ] = None
    metric: Annotated[
        str | None, _option("NAME", "What to aim for: f1, balanced_accuracy, mae and others.")
    ] = None
    positive: Annotated[
        str | None, _option("CLASS", "The positive one of two classes. [default: the rarer]")
    ] = None
    class_weight: Annotated[
        list[str] | None, _option("CLASS=WEIGHT", "Repeat for more classes; or give balanced.")
    ] = None
    weight: Weight = None
    time_limit: Annotated[float | None, _option("SECONDS", "Shorten the training to this.")] = None
    seed: Annotated[
        int, _option("N", "The same seed gives the same model. [default: 0]", min=0, max=2**32 - 1)
    ] = 0
    test: Annotated[Path | None, _option("DATA", "Rows to score at the end, and not to learn.")] = (
        None
    )
    report: Report = None
    json: Json = False
    drop: Annotated[list[str] | None, _option("COLUMN", "Leave a column out. Repeat for more.")] = (
        None
    )
    categorical: Annotated[
        list[str] | None, _option("COLUMN", "Read a column as categories. Repeat for more.")
    ] = None
    group: Annotated[
        str | None,
        _option("COLUMN", "Hold out whole groups, such as customers, to score on new ones."),
    ] = None
    time: Annotated[
        str | None, _option("COLUMN", "Hold out the latest rows, to score on the future.")
    ] = None
    picture_size: Annotated[
        str | None, _option("WxH", "Resize PNG and JPEG files. [default: up to 64 a side]")
    ] = None
    distill: Annotated[
        bool, _option(None, "Save one small network that imitates the ensemble.", "--distill")
    ] = False
    no_align: Annotated[
        bool, _option(None, "Never centre, rescale or invert new images.", "--no-align")
    ] = False


@dataclass(frozen=True, kw_only=True)
class EnsembleOptions:
    effort: Annotated[
        Literal["fast", "default", "best"] | None, _option(None, "How hard to try.")
    ] = None
    augment: Annotated[
        bool | None, _option(None, "Shift, rotate and warp images.", "--augment")
    ] = None


@dataclass(frozen=True, kw_only=True)
class MachineOptions:
    threads: Annotated[int | None, _option("N", "The most threads.", min=1)] = None
    device: Annotated[
        str, _option("NAME", "cpu, cuda, or cuda:N for GPU number N. [default: cpu]")
    ] = "cpu"
    max_memory: Annotated[
        str | None,
        _option("SIZE", "Stream a table that needs more, such as 2GB. [default: half of all]"),
    ] = None
    checkpoint: Annotated[
        str | None, _option("PATH", "Save training here, so that the same command can resume.")
    ] = None
    checkpoint_interval: Annotated[
        float | None, _option("SECONDS", "Between checkpoints. [default: 30 or more]", min=0)
    ] = None


@dataclass(frozen=True, kw_only=True)
class NetworkOptions:
    hidden: Annotated[
        str | None, _option("WIDTHS", "One network: its hidden layers, or none. [default: 128,128]")
    ] = None
    activation: Annotated[
        str | None, _option("NAME", "One network: relu, tanh, gelu and others. [default: relu]")
    ] = None
    solver: Annotated[
        str | None, _option("NAME", "One network: adam, sgd, lbfgs and others. [default: adam]")
    ] = None
    epochs: Annotated[
        int | None, _option("N", "One network: the most epochs. [default: 500]", min=1)
    ] = None
    patience: Annotated[
        int | None, _option("N", "One network: epochs to wait for a gain. [default: 20]", min=1)
    ] = None
    batch_size: Annotated[
        int | None, _option("N", "One network: rows in a step. [default: 16 to 256]", min=1)
    ] = None
    learning_rate: Annotated[
        float | None, _option("RATE", "One network: the size of a step. [default: 0.001]")
    ] = None
    holdout: Annotated[
        float | None, _option("SHARE", "One network: rows for validation. [default: 0.2]")
    ] = None


# A dataclass lists the fields of its last base first, and --help follows it.
@dataclass(frozen=True, kw_only=True)
class Train(NetworkOptions, MachineOptions, FileOptions, EnsembleOptions, _Learning):
    """Train a model, score it on held-out rows, and save it.

    The model is an ensemble that needs no tuning, unless an option describes one network.
    Ctrl-C stops the training, and saves the model so far.
    """

    scheduler: Annotated[
        str | None, _option("ADDRESS", "Train on the Dask cluster of this scheduler.")
    ] = None

    def arguments(self, group: type) -> dict[str, Any]:
        """Those of a group's options that were given, under their names in Python."""
        python_name = {option: name for name, option in _OPTION_FOR.items()}
        values = {each.name: getattr(self, each.name) for each in fields(group)}
        return {python_name.get(name, name): v for name, v in values.items() if v is not None}

    def widths(self) -> tuple[int, ...]:
        hidden = "128,128" if self.hidden is None else self.hidden
        if not re.fullmatch(r"none|[1-9]\d*(, ?[1-9]\d*)*", hidden):
            raise ValueError(f"--hidden takes widths such as 256,64, or none; not {hidden!r}")
        return tuple(map(int, re.findall(r"\d+", hidden)))

    def class_weights(self) -> dict[str, float] | str | None:
        """By each class's text."""
        if not self.class_weight or self.class_weight == ["balanced"]:
            return "balanced" if self.class_weight else None
        try:
            pairs = [each.rsplit("=", 1) for each in self.class_weight]
            return {label: float(weight) for label, weight in pairs}
        except ValueError:
            given = " ".join(self.class_weight)
            raise ValueError(
                f"--class-weight takes balanced, or such as yes=5; not {given!r}"
            ) from None

    def image_size(self) -> tuple[int, int] | None:
        if self.picture_size is None:
            return None
        if not (sides := re.fullmatch(r"([1-9]\d*)(?:x([1-9]\d*))?", self.picture_size)):
            raise ValueError(f"--picture-size takes 32 or 48x32, and not {self.picture_size!r}")
        return int(sides[1]), int(sides[2] or sides[1])


@dataclass(frozen=True, kw_only=True)
class _Predicting:
    model: Model
    data: Data = Path("-")
    out: Annotated[Path | None, _option("FILE", "Where to write. [default: standard output]")] = (
        None
    )
    keep: Annotated[
        list[str] | None, _option("COLUMN", "Copy a column to the output. Repeat for more.")
    ] = None
    threshold: Threshold = None
    coverage: Coverage = None
    only_prediction: Annotated[
        bool, _option(None, "Leave out probabilities and intervals.", "--only-prediction")
    ] = False
    explain: Annotated[
        int | None, _option("N", "Add the N columns that move each row's prediction most.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class Predict(FileOptions, _Predicting):
    """Write CSV with a prediction for each row or image."""


@dataclass(frozen=True, kw_only=True)
class _Evaluating:
    model: Model
    data: Data
    target: Annotated[
        list[str] | None, _option("COLUMN", "The column of true values. [default: as in training]")
    ] = None
    threshold: Threshold = None
    weight: Weight = None
    report: Report = None
    json: Json = False


@dataclass(frozen=True, kw_only=True)
class Evaluate(FileOptions, _Evaluating):
    """Score a model on labelled rows."""


@dataclass(frozen=True, kw_only=True)
class Inspect:
    """Show what a model takes and gives, and how well it did."""

    model: Model
    json: Json = False


@dataclass(frozen=True, kw_only=True)
class Export:
    """Write a model, with its preprocessing, for use without Python."""

    model: Model
    out: Annotated[Path, _option("FILE", "Where to write. The suffix, .onnx or .c, is the format.")]
    coverage: Coverage = None


def in_options(message: object) -> str:
    """A note, a warning or an error, with each of Python's arguments as the option for it."""
    from ranvier.messages import spelled

    return spelled(message, _as_option)


def _as_option(argument: "Argument") -> str:
    name, value = _OPTION_FOR.get(argument.name, argument.name), argument.value
    if name == "header":
        return "--no-header"
    if not any(name in command.__dataclass_fields__ for command in (Train, Predict, Evaluate)):
        return str(argument)
    option = "--" + name.replace("_", "-")
    if value is ... or value is True:
        return option
    values = value if isinstance(value, list) else [value]
    words = (_WORD_FOR.get(name, {}).get(each, each) for each in map(str, values))
    return " ".join(f"{option} {shlex.quote(word)}" for word in words)
