"""Each file here has `run(show)`. The demo calls them in the order of their names."""
