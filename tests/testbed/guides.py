"""Runs the commands that a guide shows, and compares their output with the page."""

import re
import shlex

from .examples import page_examples

# A test cluster has another address than the one that ends a row of a table.
_SERVER = re.compile(r"  https://\S+\.example:6443$", re.M)


def follow(page, playbook, heading=None):
    """Yields the run of each `$ ansible-playbook` command, once every line shown below it was found.

    A line that is only `...` stands for output that the page leaves out.
    """
    for example in page_examples(page, heading, "console"):
        for command, shown in re.findall(
            r"^\$ ansible-playbook (.*)\n((?:(?!\$ ).*\n)*)", example.text, re.M
        ):
            name, *args = shlex.split(command, comments=True)
            run = playbook(name, args=args)
            printed = " ".join(run.output.split())
            lines = [" ".join(line.split()) for line in _SERVER.sub("", shown).splitlines() if line != "..."]
            assert [line for line in lines if line not in printed] == [], run.output
            yield run
