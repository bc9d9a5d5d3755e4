"""Each suite has `CASES`, which `--only` chooses among, and `run(options)`, which yields tables."""
