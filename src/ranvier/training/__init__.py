"""The loop around an engine: epochs, stopping and progress.

A `Plan` says what to do, a `Run` is the plain data that training leaves behind and resumes from,
and a `Referee` judges each epoch, whether of `descend` or of L-BFGS. An `AnnealingTrainer` gives
`descend` a rate for each step, and a deadline.

Rows that do not fit in memory lie in a `Spill`, and reach `descend` as a `Stream`. At its `Pauses`,
a `Keeper` may have a `Snapshot` of it saved.
"""
