"""The worlds. Each scenario fills a lab, and returns the job that is then run under faults."""
