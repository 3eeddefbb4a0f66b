"""`make bench`: whole ansible-playbook runs, ours beside the best kubernetes.core playbook.

See docs/development.md.
"""
