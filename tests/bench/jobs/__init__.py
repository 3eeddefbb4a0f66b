"""Each file here has JOBS: a mapping from a name to a function that takes a Bench and returns a Contest."""
