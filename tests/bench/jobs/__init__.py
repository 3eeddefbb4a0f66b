"""Each file here has JOBS, MATRIX or both: mappings from a name to a function that takes a Bench and returns
a Contest.
"""
