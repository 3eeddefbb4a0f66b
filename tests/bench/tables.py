"""The two Markdown tables: details with a row for each job and interface, and the matrix with a row for each
job.
"""

OUR_COLUMNS = ["Job", "Through", "Ours", "Requests (writes)", "Peak memory"]
RIVAL_COLUMNS = [
    "kubernetes.core",
    "Its requests (writes)",
    "Its peak memory",
    "Ratio",
    "Ratio to batched",
    "Rivals, one trial each",
]
HEADINGS = {
    "site": "`site`",
    "audit": "`audit`",
    "check": "`--check`",
    "diff": "`--diff`",
    "module": "Ordinary module",
}
NOTHING = "-"


def print_row(row):
    print(f"| {' | '.join(row)} |", flush=True)


def print_header(columns):
    print_row(columns)
    print_row(["---"] * len(columns))


def detail_rows(title, outcome):
    trials = "; ".join(f"{name} {seconds:.2f} s" for name, seconds in outcome.trials.items())
    for interface, ours in outcome.ours.items():
        best, batched = outcome.best_rival(interface), outcome.best_rival(interface, batched=True)
        theirs = [*_cells(best), _ratio(ours, best), _ratio(ours, batched), trials] if best else []
        yield [title, interface, *_cells(ours), *theirs]


def matrix_columns(interfaces):
    return [
        "Job",
        "Batched rival",
        *(HEADINGS.get(name, name.capitalize()) for name in interfaces),
        "Against Jinja",
    ]


def matrix_row(name, title, outcome, interfaces):
    """The rivals' own columns are for the job's first interface."""
    first, ours = next(iter(outcome.ours.items()))
    batched = outcome.best_rival(first, batched=True)
    return [
        f"`{name.rpartition('-')[0]}`: {title}",
        _seconds(batched) if batched else NOTHING,
        *(_matrix_cell(outcome, interface) for interface in interfaces),
        _ratio(ours, outcome.best_rival(first, batched=False)),
    ]


def _matrix_cell(outcome, interface):
    ours, rival = outcome.ours.get(interface), outcome.best_rival(interface, batched=True)
    if not (ours and rival):
        return _seconds(ours) if ours else NOTHING
    text, goal = f"{_seconds(ours)}, {_ratio(ours, rival)}", 1 if interface == "module" else 2
    return f"**{text}**" if rival.seconds < goal * ours.seconds else text


def _seconds(figures):
    return f"{figures.seconds:.2f} s"


def _ratio(ours, rival):
    return f"{rival.seconds / ours.seconds:.1f}x" if rival else NOTHING


def _cells(figures):
    overrun = f", {figures.overrun:.2f} s after the slowest" if figures.overrun else ""
    watches = f", watches: {figures.watches:,.0f}" if figures.overrun else ""
    return [
        _seconds(figures) + overrun,
        f"{figures.requests:,.0f} ({figures.writes:,.0f}){watches}",
        f"{figures.megabytes:.0f} MB",
    ]
