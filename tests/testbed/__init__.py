"""A real Kubernetes control plane for the tests, the demo and the benchmark. See docs/development.md."""
