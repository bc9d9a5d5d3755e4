"""Run the chosen suites, and print each table as it is finished."""

import dataclasses
import importlib
import json
import warnings

from benchmarks.environment import set_environment
from benchmarks.options import Options, parser
from benchmarks.tables import Table


def main() -> None:
    options = parser().parse_args(namespace=Options())
    if "gpu" in options.suites and len(options.suites) > 1:
        parser().error("gpu runs alone, since it moves JAX to the GPU")
    set_environment(options.isa, on_gpu="gpu" in options.suites)

    # Only now may NumPy load.
    from sklearn.exceptions import ConvergenceWarning

    from benchmarks import machine

    warnings.simplefilter("ignore", ConvergenceWarning)  # Fits run a set number of epochs.
    suites = [importlib.import_module(f"benchmarks.suites.{name}") for name in options.suites]
    names = [name for suite in suites for name in suite.CASES]
    if unknown := set(options.only or ()) - set(names):
        parser().error(f"no case {', '.join(sorted(unknown))}: choose from {', '.join(names)}")

    facts = machine.describe() | {"runs in each median": str(options.repeats)}
    print(Table("Machine", [{"what": key, "value": value} for key, value in facts.items()]))
    label = f" (QUICK LOOK: {', '.join(options.shortcuts())})" if options.shortcuts() else ""
    report = {"machine": facts, "label": label, "tables": []}
    for suite in suites:
        for table in suite.run(options) if options.chosen(suite.CASES) else ():
            print(dataclasses.replace(table, title=table.title + label), flush=True)
            report["tables"].append(dataclasses.asdict(table))
            if options.json:
                options.json.write_text(json.dumps(report, indent=1) + "\n")


if __name__ == "__main__":
    main()
