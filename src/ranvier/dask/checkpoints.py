"""The checkpoint of a fit on a cluster. The client writes it, and the workers hash their rows."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ranvier.dask.survey import Part, Survey
from ranvier.dask.team import Team
from ranvier.data.stream import digest_of
from ranvier.engines.interface import Array
from ranvier.estimators.tasks import Task
from ranvier.estimators.weights import current_parameters
from ranvier.training.checkpoint import Checkpointer, Fingerprint, NamedArrays, open_checkpoint

if TYPE_CHECKING:
    from ranvier.dask.mlp import DaskMLP


def keeper_for(
    model: DaskMLP,
    team: Team,
    arguments: Fingerprint | None,
    data: Survey,
    validation: Survey | None,
    is_warm: bool,
) -> Checkpointer | None:
    if not (arguments and model.checkpoint):
        return None

    def digests(rows: Survey | None) -> tuple[Array, ...]:
        if rows is None:
            return ()
        return (np.array(team.gather(team.map(None, partial(_digest, model._task), rows.parts))),)

    arrays: NamedArrays = {
        "the chunks of X, y or their weights": digests(data),
        "the rows for validation": digests(validation),
        "the weights to start from": (current_parameters(model).flat,) if is_warm else (),
    }
    shape = data.rows, model.n_features_in_
    return open_checkpoint(model.checkpoint, model.checkpoint_interval, arguments, shape, arrays)


def _digest(task: Task, part: Part) -> str:
    return digest_of(part.X, task.encode(part.y), part.weights)
