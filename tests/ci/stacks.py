"""The combinations of Python, ansible-core and client that the collection supports."""

from testbed.programs import conda_bin, installing, pip_install

OLDEST_KUBERNETES = "1.29.4"
STACKS = {
    # AWX's execution environment, and older Ansible Operator images.
    "oldest": ("3.9", "ansible-core==2.15.13", "kubernetes==26.1.0", "urllib3<2"),
    # Current Ansible Operator images, which have no grpcio.
    "operator": ("3.12", "ansible-core==2.18.19", "kubernetes==33.1.0"),
    "newest": ("3.15", "ansible-core==2.22.1", "kubernetes==37.0.3", "grpcio==1.86.1"),
}


def stack_bin(name):
    python, *packages = contents = (*STACKS[name], "prometheus-client")
    folder = conda_bin(f"stack-{name}", f"python={python}")
    with installing(f"stack-{name}-packages", contents) as (record, needed):
        if needed:
            pip_install(*packages, python=folder / "python")
            record.mkdir(exist_ok=True)
    return folder
