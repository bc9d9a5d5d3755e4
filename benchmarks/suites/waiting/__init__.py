"""Everything else that users wait for."""

from functools import partial

from benchmarks.duels import tabulate
from benchmarks.suites.waiting import inputs, predicting, scaling, scripts

CASES = {
    "one_row": predicting.one_row,
    "million_rows": predicting.million_rows,
    "partial_fit": predicting.partial_fit,
    "first_script": scripts.first_script,
    "grid_search": scripts.grid_search,
    "float64": inputs.float64,
    "frame": inputs.frame,
    "threads": scaling.threads,
    "memory": scaling.memory,
    "rows": scaling.rows,
}
run = partial(tabulate, "Waiting", CASES)
