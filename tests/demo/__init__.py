"""`make demo`: the collection at work on a real local control plane."""
