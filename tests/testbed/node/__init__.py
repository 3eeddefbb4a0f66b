"""A cluster with one real node, in Linux namespaces of its own.

`python -m testbed.node COMMAND...` runs any command where it can start one. Several can run at once.
/run, /var/lib, /var/log and /dev/shm start empty there, so keep the checkout and its Python elsewhere, and
download what you need before `sandbox.reenter()`, which starts the program again from the top.

localhost:5000/busybox:latest is a shell, and localhost:5001 has the same images behind a login. The
collection's default images resolve to a stand-in catalog server. Kubernetes 1.29 does not start here, because
its kube-proxy has no working nftables mode.
"""
