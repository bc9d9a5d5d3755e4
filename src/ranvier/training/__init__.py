"""The loop around an engine: epochs, early stopping, checkpoints and progress.

`loop.train` takes a `TrainingState`, which is the plain data that training leaves behind and
resumes from, a `TrainingConfig`, and a `RowSource`: rows in memory, on disk or on a cluster.
"""
