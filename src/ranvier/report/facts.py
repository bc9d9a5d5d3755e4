"""A model in a few lines of words."""

from __future__ import annotations

from collections import Counter

from ranvier.messages import counted
from ranvier.network import Network
from ranvier.report.subject import Subject
from ranvier.report.wording import listed, shortened

_KINDS = {"number": "of numbers", "category": "of categories", "date": "of dates"}


def facts_of(subject: Subject) -> dict[str, str]:
    networks = [member.network for member in subject.members]
    many = len(networks) > 1
    shapes = [
        f"{n} \N{MULTIPLICATION SIGN} ({shape})" if many else shape
        for shape, n in Counter(map(_shape, networks)).items()
    ]
    epochs = sum(len(curve.loss) for curve in subject.curves)
    return {
        "Estimator": shortened(" ".join(repr(subject.model).split()), 300),
        "Reads": _reads(subject),
        "Predicts": subject.predicts,
        "Networks" if many else "Network": listed(shapes, 4, "; "),
        "Parameters": f"{sum(network.n_parameters for network in networks):,}",
        "Training": counted(epochs, "epoch") + " in all" * many,
        **subject.further_facts(),
    }


def _shape(network: Network) -> str:
    hidden = [f"{each.outputs:,} {shortened(each.activation.name)}" for each in network.layers[:-1]]
    inputs = f"{network.layers[0].inputs:,}" + " embedded" * bool(network.embedding)
    return " → ".join(filter(None, [inputs, listed(hidden, 6, " → "), f"{network.outputs:,}"]))


def _reads(subject: Subject) -> str:
    if subject.picture:
        return "pictures of " + " \N{MULTIPLICATION SIGN} ".join(map(str, subject.picture))
    kinds = Counter(column.kind for column in subject.columns)
    if set(kinds) == {"number"}:
        return f"{counted(len(subject.columns), 'column')} of numbers"
    parts = ", ".join(f"{count:,} {_KINDS.get(kind, kind)}" for kind, count in kinds.items())
    return f"{counted(len(subject.columns), 'column')}: {parts}"
