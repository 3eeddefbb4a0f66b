"""Spoils one object of a finished job, hides it behind failing reads, and asks whether all is well.

Any yes is false.
"""

from dataclasses import dataclass

from testbed import faults

from .state import Key

READ_FAULTS = {
    "403": faults.refuse(403),
    "503": faults.refuse(503),
    "502-page": faults.gateway_page(502),
    "drop-before": faults.drop_before,
    "cut-answer": faults.cut_answer,
}
# Which reads fail, given the spoilt object's key.
BLIND_SPOTS = {
    "the object": lambda key, request: (
        request.resource == key.resource
        and request.namespace in ("", key.namespace)
        and request.name in ("", key.name)
    ),
    "its kind": lambda key, request: request.resource == key.resource,
    "every list": lambda key, request: request.is_list,
    "everything": lambda key, request: True,
    "nothing": lambda key, request: False,
}
# Each module's `_info` module, the key of its verdict, and the options that it shares.
INFO = {
    "resource_sync": (
        "resource_sync_info",
        "in_sync",
        ("rules", "sync_set", "prune", "clusters", "on_conflict"),
    ),
    "catalog_registry": ("catalog_registry_info", "healthy", ("namespace", "name", "definition")),
}


@dataclass(frozen=True)
class Doubt:
    key: Key
    blind_spot: str = "the object"
    fault: str = "403"
    audit: bool = False  # A playbook takes seconds, so only some schedules ask it.

    def spoil(self, api, earlier):
        """Edits the object's data or deletes it.

        One that the job has deleted comes back as it was `earlier`.
        """
        found = api.find(self.key.path)
        if found is None:
            old = earlier[self.key]
            api.create(
                self.key.path.rpartition("/")[0],
                {**old, "metadata": {**old["metadata"], "resourceVersion": None}},
            )
        elif self.key.resource == "secrets" and not found.get("immutable"):
            api.patch(self.key.path, {"stringData": {"token": "spoilt"}})
        else:
            api.delete(self.key.path)

    def hide(self, proxy):
        hidden = BLIND_SPOTS[self.blind_spot]
        proxy.inject(
            READ_FAULTS[self.fault],
            lambda request: request.method == "GET" and hidden(self.key, request),
            name=self.fault,
        )

    def __repr__(self):
        return f"{self.key} is spoilt, and reads of {self.blind_spot} get {self.fault}"


def info_question(module, arguments):
    """The `_info` module and its arguments; None where none can tell whether this job is done."""
    if module not in INFO or arguments.get("state") == "absent":
        return None
    name, _verdict, shared = INFO[module]
    return name, {option: arguments[option] for option in shared if option in arguments}


def says_all_is_well(result):
    """An `_info` module has a verdict.

    A run in check mode, or an audit, says so by finding nothing to change.
    """
    verdicts = [result[key] for _name, key, _shared in INFO.values() if key in result]
    return any(verdicts) if verdicts else not (result["failed"] or result["changed"])
