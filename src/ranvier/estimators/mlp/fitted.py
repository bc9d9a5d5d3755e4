"""A fitted network's attributes, and predicting from the weights that they now hold."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags, check_random_state

from ranvier.engines import choose_engine, name_for_predicting
from ranvier.engines.interface import (
    Array,
    NonFiniteInputError,
    Rows,
    State,
    Trainer,
)
from ranvier.estimators.base import (
    FEW_ROWS,
    Estimator,
)
from ranvier.estimators.mlp import config, conversion, weights
from ranvier.estimators.mlp.arguments import Arguments, check_solver
from ranvier.estimators.mlp.online import OnlineTraining
from ranvier.estimators.rules import RULES, check_values
from ranvier.estimators.validation import (
    FLOAT32,
    FLOAT64,
    PRECISION_FOR,
    check_finite,
    checked_matrix,
)
from ranvier.features.encoders import MatrixInputs
from ranvier.formulas.outputs import OUTPUTS, Output
from ranvier.model import Ensemble, Model, Target
from ranvier.network import Parameters
from ranvier.training.state import TrainingState

_ENGINE_RULES = {name: RULES[name] for name in ("engine", "device")}


class _Cache:
    """What has been made for one estimator's weights. It holds no facts, so a copy is empty."""

    def __init__(self) -> None:
        self.mirrors: dict[tuple[Any, ...], Ensemble] = {}
        self.trainer: tuple[tuple[Any, ...], Trainer] | None = None
        self.online: OnlineTraining | None = None
        self.last_call: tuple[Any, Any, Any] = None, None, None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Cache, ()


class FittedMLP(Arguments, Estimator):
    """As in scikit-learn, a user may assign to `coefs_`, `intercepts_` and `out_activation_`."""

    _cache: _Cache
    _to_average: Rows | None = None
    """Some training rows, until `model_` or a pickle needs their averages. Finding those would
    add a fifth to the time of a tiny fit."""
    coefs_: list[Array]
    intercepts_: list[Array]
    out_activation_: str

    def hidden_activations(self, X: Any, layer: int = -1) -> Array:
        """What comes out of one hidden layer, by default the last: a column for each unit."""
        hidden = len(self.model_.ensemble.members[0].weights) - 1
        if not isinstance(layer, (int, np.integer)) or not -hidden <= layer < hidden:
            raise ValueError(f"layer must index one of the {hidden} hidden layers; got {layer!r}.")
        return self._layer_outputs(X, int(layer) % hidden + 1)

    def to_sklearn(self) -> Any:
        """scikit-learn's estimator of the same name, with these arguments and weights."""
        self._check_arguments()
        return conversion.to_sklearn(self, self.model_ if self.__sklearn_is_fitted__() else None)

    @classmethod
    def from_sklearn(cls, estimator: Any) -> Self:
        """A model with the arguments and weights of scikit-learn's estimator of the same name."""
        ours: Self = conversion.copy_from_sklearn(cls, estimator)
        if ours.__sklearn_is_fitted__():
            model = ours.model_
            assert model.state is not None
            ours._publish(replace(model, state=conversion.with_history(model.state, estimator)))
        return ours

    @property
    def model_(self) -> Model:
        """The fitted model, as plain data, with the weights that `coefs_` now holds."""
        self._average()
        model, own = self._fitted(), self._training.state.parameters
        if (now := weights.current(self.coefs_, self.intercepts_, own)) is own:
            return model
        state = weights.with_parameters(self._training, now)
        return replace(model, ensemble=Ensemble((now,)), state=state)

    def _average(self) -> None:
        if (X := self._to_average) is not None:
            self._model, self._to_average = self._model.with_averages(X), None

    def _check_arguments(self) -> None:
        super()._check_arguments()
        check_solver(self)

    def _seed(self) -> int | None:
        return int(self.random_state) if isinstance(self.random_state, int | np.integer) else None

    def _model_of(self, training: TrainingState, target: Target, previous: Model | None) -> Model:
        parameters, names = training.state.parameters, getattr(self, "feature_names_in_", None)
        inputs = MatrixInputs(parameters.network.inputs, None if names is None else tuple(names))
        is_same = previous and previous.ensemble.members[0] is parameters
        ensemble = previous.ensemble if previous and is_same else Ensemble((parameters,))
        return Model(
            inputs,
            ensemble,
            target,
            named=names is not None,
            settings={"stopping_metric": self.stopping_metric},  # What the history's scores are.
            state=training,
            averages=previous.averages if previous else (),
        )

    @property
    def _training(self) -> TrainingState:
        assert self._model.state is not None
        return self._model.state

    def _fitted(self) -> Model:
        """The published model, with the output function that `out_activation_` now names."""
        if "_model" not in self.__dict__:
            if not self.__sklearn_is_fitted__():
                return super()._fitted()
            self._adopt_attributes()
        model, name = self._model, self.out_activation_
        if name != model.target.activation_name:
            self._model = model = replace(model, target=replace(model.target, output_name=name))
        return model

    def _adopt_attributes(self) -> None:
        """Make a fitted estimator of one that has only had its public attributes assigned."""
        self._check_arguments()
        coefs, _ = weights.checked_arrays(self.coefs_, self.intercepts_)
        self.n_features_in_, widths = coefs[0].shape[0], [each.shape[1] for each in coefs]
        target = self._assigned_target(widths[-1])
        network = config.network(self, self.n_features_in_, target.outputs, widths[:-1])
        parameters = Parameters(network, FLOAT32 if coefs[0].dtype == FLOAT32 else FLOAT64)
        random = check_random_state(self.random_state)
        training = TrainingState(State(parameters), random, self._seed())
        self._model, self._cache = self._model_of(training, target, None), _Cache()
        self.out_activation_ = getattr(self, "out_activation_", target.loss.output.name)

    def _assigned_target(self, outputs: int) -> Target:
        """The target of weights that were assigned rather than trained."""
        raise NotImplementedError

    def _publish(self, model: Model) -> None:
        if "_model" not in self.__dict__ or self._model.ensemble is not model.ensemble:
            self._cache = _Cache()
        super()._publish(model)
        self.n_layers_ = len(model.ensemble.members[0].weights) + 1
        self.n_outputs_ = model.target.outputs
        self.out_activation_ = model.target.activation_name
        self._publish_training()

    def _twin(self, model: Model) -> Self:
        *hidden, _ = model.ensemble.members[0].network.layers
        twin = super()._twin(model)
        twin.hidden_layer_sizes, twin.dropout = tuple(layer.outputs for layer in hidden), 0.0
        twin.activation = hidden[0].activation.name if hidden else "identity"
        return twin

    def _publish_training(self) -> None:
        training = self._training
        self._publish_weights()
        self._publish_progress()
        self.history_: dict[str, list[Any]] = vars(training.history).copy()
        self.loss_curve_ = training.history.loss
        self.best_validation_score_ = training.best_score
        self.validation_scores_: list[float] | None = None
        if training.best_score is not None:
            scores = training.history.validation_score
            self.validation_scores_ = [each for each in scores if each is not None]

    def _publish_progress(self) -> None:
        training = self._training
        self.n_iter_, self.t_ = training.iterations, training.rows_seen
        self.loss_, self.best_loss_ = training.loss, training.best_loss

    def _publish_weights(self) -> None:
        parameters = self._training.state.parameters
        self.coefs_, self.intercepts_ = list(parameters.weights), list(parameters.biases)

    def _settings(self) -> dict[str, Any]:
        settings = super()._settings()
        if callable(self.stopping_metric):
            warnings.warn("A model file holds no code: stopping_metric is left out.", stacklevel=3)
            del settings["stopping_metric"]
        return settings

    def __getstate__(self) -> dict[str, Any]:
        self._average()
        state = dict(super().__getstate__())
        # Pickled views would come back as separate arrays, so they are made anew instead.
        if {"_model", "coefs_"} <= state.keys() and weights.are_views(
            self.coefs_, self.intercepts_, self._training.state.parameters
        ):
            del state["coefs_"], state["intercepts_"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_model" in state and "coefs_" not in state:
            self._publish_weights()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coefs_") and hasattr(self, "intercepts_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _rows(self, X: Any) -> Rows:
        """They may hold NaN: a predictor finds that as it reads them."""
        return checked_matrix(self, X)

    def _outputs(self, X: Any) -> Array:
        """A few rows like the last go straight to their predictor, which saves a fifth."""
        if type(X) is not np.ndarray:
            return super()._outputs(X)
        model, cache = self._fitted(), self._cache
        call = (model, X.shape, X.dtype, self.precision, self.engine, self.device)
        last, predict, own = cache.last_call
        if call == last and weights.are_views(self.coefs_, self.intercepts_, own):
            try:
                return predict(X)  # type: ignore[no-any-return]
            except NonFiniteInputError:
                pass  # The ordinary path says which of the faults it is.
        rows = self._rows(X)
        outputs, ensemble = self._outputs_of(rows), model.ensemble
        is_plain = rows is X and len(X) <= FEW_ROWS and not model.named
        if is_plain and self._ensemble_for(X) is ensemble:
            predict = ensemble.predictor(X, 1, self._engine_name(), model.target.output)
            cache.last_call = call, predict, ensemble.members[0]
        return outputs

    def _outputs_of(self, X: Rows) -> Array:
        output = self._model.target.output
        assert output is not None
        return self._run(self._ensemble_for(X), X, output)

    def _layer_outputs(self, X: Any, depth: int | None = None) -> Array:
        """The logits, or what comes out of the first `depth` layers."""
        return self._by_block(
            X, lambda rows: self._run(self._ensemble_for(rows), rows, OUTPUTS["identity"], depth)
        )

    def _run(self, network: Ensemble, X: Rows, output: Output, depth: int | None = None) -> Array:
        threads = self._threads() if X.shape[0] > FEW_ROWS else 1
        try:
            return network.lone_outputs(X, output, threads, self._engine_name(), depth)
        except NonFiniteInputError:
            check_finite(self, X, "X")  # Says which of the faults it is.
            raise

    def _ensemble_for(self, X: Rows) -> Ensemble:
        """What `coefs_` and `intercepts_` hold now, in the precision in which to predict from X.

        A mirror is a copy that is filled at every call, and so is never stale. Keeping it lets its
        predictor be kept. Threads that race to fill it write the same numbers.
        """
        own = self._model.ensemble.members[0]
        dtype, coefs, intercepts = own.dtype, self.coefs_, self.intercepts_
        if X.dtype is not dtype and PRECISION_FOR[X.dtype] == FLOAT64 and self.precision == "auto":
            dtype = FLOAT64
        if not weights.are_views(coefs, intercepts, own):
            coefs, intercepts = weights.checked_arrays(coefs, intercepts)
        elif dtype == own.dtype:
            return self._model.ensemble
        key, mirrors = (dtype, *[each.shape for each in coefs]), self._cache.mirrors
        if key not in mirrors:
            mirrors[key] = Ensemble((Parameters(weights.resized(own.network, coefs), dtype),))
        weights.fill(mirrors[key].members[0], coefs, intercepts)
        return mirrors[key]

    def _input_gradients(self, X: Rows, upstream: Array) -> Array:
        """The gradient by X of the outputs that `upstream` picks, for rows already checked."""
        check_finite(self, X, "X")
        (parameters,), output = self._ensemble_for(X).members, self._model.target.output
        assert output is not None
        name = name_for_predicting(self._engine_name(), X.shape[0] * len(parameters.flat))
        return choose_engine(name, self._threads()).input_gradient(parameters, output, X, upstream)

    def _engine_name(self) -> str:
        if self.engine == "auto" and self.device == "cpu":
            return "auto"
        check_values(self, _ENGINE_RULES)
        return self.engine if self.device == "cpu" else self.device
