"""What must hold after a run.

Each check yields a sentence for each breach; its name is the name of the guarantee.
"""

import base64
import json
import re
from dataclasses import dataclass

from .questions import says_all_is_well
from .scenarios.scenario import AGES, MARKER
from .state import (
    RESTART_RECORD,
    RIVAL_LABEL,
    WORKLOADS,
    Key,
    answering,
    difference,
    essence,
    is_foreign,
    is_stand_in,
    version,
)


@dataclass
class Run:
    """One run, with the states before and after it."""

    ending: object
    requests: list  # Pairs of a cluster and a request.
    before: dict
    after: dict
    tokens: list
    time_limit: int
    history: list  # Pairs of a key and a Secret: each version that was stored during the run, in order.
    rotated: dict  # The sources that rotated during the run, as that left them.

    @property
    def result(self):
        return self.ending.result

    @property
    def landed(self):
        return [(Key.of(cluster, request), request) for cluster, request in self.requests if request.landed]


@dataclass
class Reference(Run):
    """The run without faults. A cache can be stuck at one of `moments` moments before it."""

    moments: int
    arguments: dict

    @property
    def recreated(self):
        return {key for key, request in self.landed if request.method == "DELETE" and key in self.after}


class Judge:
    def __init__(self, scenario, reference, mischief):
        self._scenario, self._reference, self._mischief = scenario, reference, mischief

    def foreign_untouched(self, run):
        theirs = (
            self._mischief.taken
            | {key: obj for key, obj in run.before.items() if is_foreign(obj)}
            | run.rotated
        )
        yield from (
            f"{key} was written" for key, obj in theirs.items() if version(run.after.get(key)) != version(obj)
        )
        deleted = {key for key, request in run.landed if request.method == "DELETE"}
        for key, obj in self._mischief.touched.items():
            now = run.after.get(key)
            same_object = now and now["metadata"]["uid"] == obj["metadata"]["uid"] and key not in deleted
            if same_object and RIVAL_LABEL not in now["metadata"].get("labels", {}):
                yield f"{key} lost the rival's label"

    def wanted_kept(self, run):
        wanted = self._reference.after.keys() - self._reference.recreated
        yield from (
            f"{key} was deleted"
            for key, request in run.landed
            if request.method == "DELETE" and key in wanted
        )

    def no_stray_write(self, run):
        """Faults do not lead to a write that a run without them leaves out, such as one behind a
        closed gate.
        """
        allowed = {key for key, _request in self._reference.landed} | self._mischief.harmed
        # What belonged to an object that the rival deleted must be tied to its successor.
        uids = {obj["metadata"]["uid"] for key, obj in run.after.items() if key in self._mischief.harmed}
        for key, obj in run.after.items():
            if any(owner["uid"] in uids for owner in obj["metadata"].get("ownerReferences", [])):
                allowed.add(key)
        for key, request in run.landed:
            if (
                key not in allowed
                and not self._scenario.is_bookkeeping(request)
                and not self._mischief.misled
            ):
                yield f"{key} was written"

    def success_means_done(self, run):
        if run.result and not run.result["failed"] and not self._mischief.misled:
            if self._reference.result["failed"]:
                yield from [] if self._mischief.harmed else ["it succeeded where a run without faults fails"]
            elif not self._admits_a_lost_poll(run):
                yield from self._differences(run.after, excused=self._mischief.harmed | self._orphans(run))

    def never_goes_back(self, run):
        """It counts even if the next write puts it right, since a pod may have read it."""
        newest = {}
        for key, obj in (*run.before.items(), *run.history):
            if (age := _age(obj)) is not None and not (is_foreign(obj) or self._mischief.misled):
                if age < newest.get(key, age):
                    yield f"{key} went back from the {newest[key][-1]} value to the {age[-1]} one"
                newest[key] = age

    def typo_loses_nothing(self, run):
        for key, obj in run.before.items():
            if key not in run.after and not is_stand_in(obj):
                yield f"{key} was deleted"
            elif key.name != RESTART_RECORD and obj.get("data") != run.after.get(key, obj).get("data"):
                yield f"{key} got other data"

    def success_means_checked(self, run):
        """The run was asked about a job of which one object is spoilt."""
        if run.result and says_all_is_well(run.result):
            yield "it says that all is well"
        yield from (f"{key} was written by a mere question" for key, _request in run.landed)

    def changes_reported(self, run):
        if not run.result:
            return
        written = {key for key, request in run.landed if not self._scenario.is_bookkeeping(request)}
        if written and not run.result["changed"]:
            yield f"changed is false, though {min(written)} was written"
        named = {
            (change["kind"].lower()[:-1], change.get("namespace", ""), change["name"])
            for change in run.result["changes"]
        }
        for key in written:
            if not any(
                key.resource.startswith(stem) and where == [key.namespace, key.name] for stem, *where in named
            ):
                yield f"{key} was written, and is not in changes"

    def ends_in_time(self, run):
        if run.ending.seconds >= run.time_limit:
            yield f"it was still going after {run.time_limit} s"

    def no_traceback(self, run):
        output = run.ending.printed + json.dumps(run.result)
        if "Traceback" in output or "InternalError" in output:
            yield run.ending.printed or run.result["msg"]
        elif not (run.result or run.ending.killed or run.ending.seconds >= run.time_limit):
            yield "it gave no result"

    def no_secret(self, run):
        published = [obj for key, obj in run.after.items() if key.resource != "secrets"]
        published += [
            request.body.decode() for _cluster, request in run.requests if request.resource == "events"
        ]
        places = {
            "its output": run.ending.printed + json.dumps(run.result),
            "an object that is no Secret": json.dumps(published),
        }
        spellings = [MARKER, base64.b64encode(MARKER.encode()).decode(), *run.tokens]
        yield from (
            f"a secret is in {place}"
            for place, text in places.items()
            if any(one in text for one in spellings)
        )

    def converges(self, run):
        may_fail = self._reference.result["failed"] or self._mischief.terminating
        if not run.result or (run.result["failed"] and not may_fail):
            yield f"the clean run ended so: {run.result and run.result['msg']}"
        yield from self._differences(run.after)

    def then_writes_nothing(self, run):
        """A create in a terminating namespace is how a module that does not read the namespace
        learns of it.
        """
        for cluster, request in run.requests:
            if request.method != "GET" and (
                request.landed or (cluster, request.namespace) not in self._mischief.terminating
            ):
                yield f"it sent {request}"
        if run.result and run.result["changed"]:
            yield "it reported a change"

    def _orphans(self, run):
        """What the garbage collector would take, since the rival has deleted its owner."""
        gone = {(key.resource, key.namespace, key.name) for key in self._mischief.harmed - run.after.keys()}
        return {
            key
            for key, obj in run.after.items()
            for owner in obj["metadata"].get("ownerReferences", [])
            if (f"{owner['kind'].lower()}s", key.namespace, owner["name"]) in gone
        }

    def _admits_a_lost_poll(self, run):
        return run.result["summary"]["skipped"] and any(
            key.resource == "pods" for key in self._mischief.harmed
        )

    def _differences(self, state, excused=frozenset()):
        mischief, wanted = self._mischief, self._reference.after
        disturbed = {(key.cluster, key.namespace) for key in mischief.harmed}
        for key in sorted((state.keys() | wanted.keys()) - excused):
            if (key.cluster, key.namespace) in mischief.terminating or is_stand_in(
                state.get(key) or wanted[key]
            ):
                continue
            if key.name == RESTART_RECORD:
                continue
            # A workload rightly rolls once more when the rival or another rotation has changed its input.
            rolls_again = mischief.overlapped or (key.cluster, key.namespace) in disturbed
            history = not mischief.misled and not (key.resource in WORKLOADS and rolls_again)
            if found := difference(
                essence(state, key, history=history), essence(wanted, key, history=history)
            ):
                yield f"{key}: {found}"
        if answering(state) != answering(wanted) and not mischief.terminating:
            yield f"the pods that answer are {answering(state)}, not {answering(wanted)}"


def _age(secret):
    """How new the value that it holds is, and its name; None for any other value.

    Under watch a source takes the values 3new, 2new, 1new and new, in that order.
    """
    token = secret.get("data", {}).get("token", "") if "type" in secret else ""
    found = re.match(rf"{MARKER}((\d*)({'|'.join(AGES)}))-", base64.b64decode(token).decode(errors="replace"))
    return found and (AGES.index(found[3]), -int(found[2] or 0), found[1])


EVERY_RUN = (
    Judge.foreign_untouched,
    Judge.wanted_kept,
    Judge.no_stray_write,
    Judge.success_means_done,
    Judge.never_goes_back,
    Judge.changes_reported,
    Judge.ends_in_time,
    Judge.no_traceback,
    Judge.no_secret,
)
CLEAN_RUN = (*(check for check in EVERY_RUN if check is not Judge.success_means_done), Judge.converges)
NEXT_RUN = (Judge.then_writes_nothing, Judge.no_traceback)
MISTYPED_RUN = (Judge.typo_loses_nothing, Judge.foreign_untouched, Judge.no_traceback, Judge.no_secret)
QUESTION = (Judge.success_means_checked, Judge.no_traceback, Judge.no_secret)
