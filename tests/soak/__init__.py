"""Seeded schedules of faults over every module that writes. docs/faults.md describes them."""
