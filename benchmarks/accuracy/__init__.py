"""How often each rule errs on labelled runs. `python -m benchmarks.accuracy --help` says more."""
