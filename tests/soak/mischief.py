"""Puts a schedule's faults into the proxies, and keeps track of what they do to the clusters."""

import json
import threading
from functools import partial

from testbed import faults
from testbed.api import ApiError
from testbed.fault_proxy import Drop

from .schedule import ALWAYS, BREAKAGES, FROM_THEN_ON, ONCE, OVERLAPS, PAGE_FAULTS, RIVALS, TWICE, Aim
from .state import FOREIGN, RIVAL_LABEL, Key

_TIMES = {ONCE: 1, TWICE: 2, ALWAYS: float("inf"), FROM_THEN_ON: float("inf")}
_MANAGED_BY = "app.kubernetes.io/managed-by"


class Mischief:
    def __init__(self, lab, moments, overtake):
        """`moments` holds the revision of each cluster at each moment in the world's past.

        `overtake` plays the second run.
        """
        self._lab, self._moments, self._overtake = lab, moments, overtake
        self._lock = threading.Lock()
        self._down = False
        self.taken = {}  # Objects that the rival has made its own, as it left them.
        self.harmed = set()  # Those, and the objects that it edited or deleted.
        self.touched = {}  # Objects on which it put a label, as it left them.
        self.terminating = set()  # Pairs of a cluster and a namespace.
        self.misled = False  # A cache gave old answers without saying so.
        self.overlapped = False  # The sources rotated once more, in the middle of a run.

    def arm(self, fault):
        site, kind = self._lab.site(fault.aim.cluster), fault.kind
        inject = partial(site.proxy.inject, name=kind)
        hits = 0

        def aimed_at(request):
            nonlocal hits
            hit = Aim.of(fault.aim.cluster, request) == fault.aim
            hits += hit
            return hits > fault.spared and (hit or fault.span == FROM_THEN_ON)

        if kind in BREAKAGES:
            inject(BREAKAGES[kind], aimed_at, _TIMES[fault.span])
        elif kind in PAGE_FAULTS:
            inject(
                PAGE_FAULTS[kind],
                lambda request: aimed_at(request) and "continue" in request.query,
                _TIMES[fault.span],
            )
            inject(faults.small_pages(fault.detail), aimed_at, name="small-pages")
        elif kind == "operator-cache":
            inject(faults.operator_cache(self._moments[fault.detail][fault.aim.cluster]))
        elif kind == "unmarked-cache":
            self.misled = True
            # No client can prune safely by namespace labels that are old and look new.
            stale = faults.unmarked_cache(self._moments[fault.detail][fault.aim.cluster])
            inject(stale, lambda request: request.resource != "namespaces")
        elif kind in OVERLAPS:
            self.overlapped = True
            inject(partial(self._hold, answered=kind == "overtaken-after"), aimed_at, 1)
        elif kind.startswith("kill"):
            inject(partial(self._kill, landed=kind == "kill-after"), aimed_at, 1)
        else:
            inject(faults.first(partial(self._act, fault, site)), aimed_at, 1)

    def give_back(self, state):
        """The rival leaves, and takes its objects along."""
        for key in self.taken.keys() & state.keys():
            self._lab.site(key.cluster).api.delete(key.path)
        self.taken = {}

    def calm(self):
        self._down = False

    def _hold(self, request, forward, *, answered):
        answer = forward(request) if answered else None
        self._overtake()
        return answer or forward(request)

    def _kill(self, request, forward, *, landed):
        try:
            if landed:
                forward(request)
        finally:
            self._lab.kill()
        raise Drop

    def _act(self, fault, site, request):
        with self._lock:
            if fault.kind.startswith("token"):
                site.proxy.expire_token(renewed=fault.kind == "token-renewed")
            elif self._down:
                return
            elif fault.kind == "restart":
                self._down = True
                site.restart()
            elif fault.kind == "terminating" and (fault.aim.cluster, fault.detail) not in self.terminating:
                self.terminating.add((fault.aim.cluster, fault.detail))
                site.terminate(fault.detail)
            elif fault.kind in RIVALS:
                self._get_in_first(fault.kind, site.api, Key.of(fault.aim.cluster, request), request)

    def _get_in_first(self, kind, api, key, request):
        found = api.find(key.path)
        if key in self.taken:
            return
        if found is None:
            if request.method == "POST":
                self._create_own(api, key, request)
        elif kind == "rival-touches" or _MANAGED_BY not in found["metadata"].get("labels", {}):
            self.touched[key] = api.patch(
                key.path, {"metadata": {"labels": {RIVAL_LABEL: found["metadata"]["uid"]}}}
            )
        elif kind == "rival-takes":
            self.harmed.add(key)
            self.taken[key] = api.patch(key.path, {"metadata": {"labels": {_MANAGED_BY: "rival", **FOREIGN}}})
        elif kind == "rival-edits" and "data" in found and not found.get("immutable"):
            self.harmed.add(key)
            api.patch(key.path, {"data": {"added": "YQ=="}})
        else:
            self.harmed.add(key)
            api.delete(key.path)

    def _create_own(self, api, key, request):
        own = {**json.loads(request.body), "metadata": {"name": key.name, "labels": FOREIGN}}
        try:
            self.taken[key] = api.create(request.collection, own)
        except ApiError as error:
            if error.status not in (
                403,
                409,
            ):  # The namespace is terminating, or a late write of the run has landed.
                raise
        else:
            self.harmed.add(key)
