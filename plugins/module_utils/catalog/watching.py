"""Keeps each job's health up to date, once or until it is settled. All catalogs are waited for together."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..engine.entry import Run
from ..engine.parallel import attempt, parallel
from ..kube.resources import CONFIG_MAP, DEPLOYMENT, POD, Obj, Ref, Resource
from .addresses import assess_addresses
from .converge import pruned
from .deployment import served_content
from .diagnosis import DRIFTED, LOG_LINES, STARTING, Diagnosis, container_statuses, last_lines
from .health import assess
from .job import Job
from .model import ADDRESS, CATALOG_SOURCE, REPLICA_SET, SERVICE
from .modes import OLM, STANDALONE
from .observe import read_events, refresh

MAX_LOG_READS = 3
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.2, 2.0


def rounds(deadline: float) -> Iterator[None]:
    """Yields after each pause until `deadline`. Pauses grow with the wait, and with how long the server takes for a round."""
    started, busy = time.monotonic(), 0.0
    while (now := time.monotonic()) < deadline:
        time.sleep(min(max(_SHORTEST_PAUSE, (now - started) / 20, busy), _LONGEST_PAUSE, deadline - now))
        woken = time.monotonic()
        yield
        busy = time.monotonic() - woken


def judge(run: Run, jobs: Sequence[Job], *, may_connect: bool = True, final: bool = True) -> None:
    """Sets each job's health from its scope. Events and logs are read only where they can add to a diagnosis."""
    assess_addresses(run.client, [job for job in jobs if job.catalog.source == ADDRESS], may_connect=may_connect)
    with_pods = [job for job in jobs if job.catalog.source != ADDRESS]
    for job in with_pods:
        job.health = assess(job, time.time())
    unclear = [
        job for job in with_pods if job.health.pod and (found := job.health.diagnosis) and (final or found.reason != STARTING)
    ]
    read_events(run.client, (job.scope for job in unclear))
    for job in unclear:
        job.health = assess(job, time.time())
    silent = [job for job in unclear if (found := job.health.diagnosis) and found.unread_log and (final or found.certain)]
    parallel(lambda job: _add_log(run, job), silent[:MAX_LOG_READS], MAX_LOG_READS)


def _add_log(run: Run, job: Job) -> None:
    pod, diagnosis = job.health.pod, job.health.diagnosis
    if not (pod and diagnosis):
        return
    status = next(status for status in container_statuses(pod) if status["name"] == diagnosis.unread_log)
    query = {
        "container": status["name"],
        "tailLines": LOG_LINES,
        "limitBytes": 16384,
        "previous": "terminated" not in status["state"],
    }
    log = attempt(lambda: run.client.text(Ref.of(POD, pod), "log", query))
    if isinstance(log, str) and log.strip():
        job.health = replace(
            job.health, diagnosis=replace(diagnosis, message=f"{diagnosis.message}; last log lines:\n{last_lines(log)}")
        )


def wait_until_settled(run: Run, jobs: Sequence[Job], deadline: float) -> None:
    """A job is settled once its wanted version alone serves, or the cause of its failure is certain."""
    versions = {job: _version(job) for job in jobs}
    run.progress.start("waiting for catalogs", len(jobs))
    judge(run, jobs, final=False)
    pending = [job for job in jobs if not _is_settled(job)]
    for _ in rounds(deadline) if pending else ():
        refresh(run.client, {(job.scope, kind) for job in pending for kind in _kinds_to_watch(job)})
        pending = [job for job in pending if not job.scope.failure]
        judge(run, pending, final=False)
        for job in pending:
            if job.runs_here and _version(job) != versions[job]:
                words = f"Someone else changed or deleted {job.catalog.deployment} while it was being waited for."
                job.health = replace(job.health, diagnosis=Diagnosis(DRIFTED, words, certain=True))
        pending = [job for job in pending if not _is_settled(job)]
        run.progress.done = len(jobs) - len(pending)
        if not pending:
            return
    judge(run, pending)
    for job in pending:
        if found := job.health.diagnosis:
            words = f"Gave up after wait_timeout ({run.options['wait_timeout']} s). {found.message}"
            job.health = replace(job.health, diagnosis=replace(found, message=words, certain=True))


def _is_settled(job: Job) -> bool:
    return job.health.diagnosis.certain if job.health.diagnosis else not job.health.draining


def _version(job: Job) -> tuple[Obj, str] | None:
    deployment = job.scope.get(job.catalog.deployment)
    return (pruned(deployment["spec"]["template"]["spec"]), served_content(deployment)) if deployment else None


def _kinds_to_watch(job: Job) -> list[Resource]:
    if job.runs_here:
        return [POD, REPLICA_SET, DEPLOYMENT]
    if job.mode == OLM and job.catalog.source != ADDRESS:
        return [POD, CATALOG_SOURCE, SERVICE, *([CONFIG_MAP] if job.catalog.config_map else [])]
    return [POD] if job.mode == STANDALONE else [POD, CATALOG_SOURCE]
