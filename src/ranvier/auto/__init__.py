"""Ensembles of networks for raw tables and images, with nothing to tune.

`fitting.fit_ensemble` takes a `Dataset` and gives a `Model`. On the way, `preparation` encodes the
rows, `configurations` chooses the members, `networks` builds them, `search` has the `executor`
train each on a fold, and `blending` weighs them by their out-of-fold predictions. `linear` adds
a linear member, `text` learns embeddings of words, `trends` and `regression` serve forecasts and
intervals, and `diagnostics` finds what would flatter the score.
"""
