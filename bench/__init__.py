"""Times gpuboost beside its peers. Run `python -m bench --help` from the repository root.

A new feature gets a line in `sweep`, and a new kind of call a function in `operations`. A new suite
is an entry in `suites.SUITES`. A new setting is a field of `records.Case` that the classes in
`libraries` read. A new figure comes from `worker` and has an entry in `figures`.
"""
