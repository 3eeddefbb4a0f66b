"""`make test`: every check, two at a time, with a summary at the end."""
