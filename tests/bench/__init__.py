"""`make bench`: whole ansible-playbook runs, ours beside the best kubernetes.core playbook.

Each job gets an API server of its own, and goes through three steps:

1. Our playbook runs from nothing, to learn the state that every later run must reach.
2. Each rival is warmed and timed once. The fastest, and the fastest batched one, are kept.
3. Our interfaces alternate with those rivals, and the medians are reported.

Every run is checked. One in check mode must leave the state as it was, and one that only reads must give the
answer that the job set up. A job that fails loses its row, and the exit code is 1. Requests come from the
audit log, and peak memory is that of the largest process.

To add jobs, put a file in `jobs/` whose `JOBS` or `MATRIX` maps names to functions. Each takes a `Bench`,
fills its cluster and returns a `Contest`; `job.py` describes both.
"""
