"""A cluster with one real node, in Linux namespaces of its own. See docs/test-node.md."""
