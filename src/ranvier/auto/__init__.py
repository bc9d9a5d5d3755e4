"""Ensembles of networks for raw tables and pictures, with nothing to tune.

`fitting.fit` takes a `Problem` and gives an `AutoModel`, which is plain data. On the way,
`portfolio` chooses designs, `networks` builds them, `members` trains each on one of the `folds`,
and `blending` weighs them by their held-out predictions.
"""
