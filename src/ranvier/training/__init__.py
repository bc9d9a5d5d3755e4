"""The loop around an engine: epochs, stopping and progress.

A `Plan` says what to do, a `Run` is the plain data that training leaves behind and resumes from,
and a `Referee` judges each epoch, whether of `descend` or of L-BFGS. An `AnnealingTrainer` gives
`descend` a rate for each step, and a deadline.
"""
