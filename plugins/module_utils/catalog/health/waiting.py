"""Keeps each job's health up to date, once or until it is settled. All catalogs are waited for together."""

from __future__ import annotations

import time
from collections.abc import Sequence

from ...engine.entry import Run
from ...engine.parallel import parallel
from ...kube.resources import CONFIG_MAP, DEPLOYMENT, POD, Obj, Resource
from .. import marks
from ..clock import rounds
from ..comparing import alike
from ..job import Job
from ..model import ADDRESS, CATALOG_SOURCE, REPLICA_SET, SERVICE
from ..modes import OLM, STANDALONE
from ..observe import read_events, refresh
from .assessing import assess
from .diagnosis import DRIFTED, STARTING, Diagnosis
from .pull_secrets import with_secret_faults
from .rollout import served_content

MAX_LOG_READS = 3


def judge(run: Run, jobs: Sequence[Job], *, may_connect: bool = True, final: bool = True) -> None:
    """Sets each job's health from its scope. Events and logs are read only where they can add to a diagnosis."""
    if addressed := [job for job in jobs if job.catalog.source_type == ADDRESS]:
        from .by_address import assess_addresses  # Late, since few catalogs are only an address.

        assess_addresses(run.client, addressed, may_connect=may_connect)
    with_pods = [job for job in jobs if job.catalog.source_type != ADDRESS]
    for job in with_pods:
        job.health = assess(job, time.time())
    unclear = [
        job for job in with_pods if job.health.pod and (found := job.health.diagnosis) and (final or found.reason != STARTING)
    ]
    read_events(run.client, (job.scope for job in unclear))
    for job in unclear:
        job.health = assess(job, time.time())
    silent = [job for job in unclear if (found := job.health.diagnosis) and found.unread_log and (final or found.certain)]
    if silent:
        _add_logs(run, silent[:MAX_LOG_READS])
    logging_in = [
        job for job in unclear if job.catalog.pull_secrets and (found := job.health.diagnosis) and (final or found.certain)
    ]
    parallel(lambda job: _add_secret_faults(run, job), logging_in, run.client.connection.concurrency)


def _add_secret_faults(run: Run, job: Job) -> None:
    if found := job.health.diagnosis:
        events = job.scope.events.get(marks.uid_of(job.health.pod), [])
        job.health = job.health._replace(diagnosis=with_secret_faults(run.client, job.catalog, events, found))


def _add_logs(run: Run, jobs: Sequence[Job]) -> None:
    from .pod_faults import with_log  # Late, like the diagnoses that ask for a log.

    def add(job: Job) -> None:
        if job.health.pod and job.health.diagnosis:
            job.health = job.health._replace(diagnosis=with_log(run.client, job.health.pod, job.health.diagnosis))

    parallel(add, jobs, len(jobs))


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
            if job.runs_here and not alike(_version(job), versions[job]):
                words = f"Someone else changed or deleted {job.catalog.deployment} while it was being waited for."
                job.health = job.health._replace(diagnosis=Diagnosis(DRIFTED, words, certain=True))
        pending = [job for job in pending if not _is_settled(job)]
        run.progress.done = len(jobs) - len(pending)
        if not pending:
            return
    judge(run, pending)
    for job in pending:
        old_answers = Diagnosis(STARTING, "A pod of an earlier version still answers.") if job.health.draining else None
        if found := job.health.diagnosis or old_answers:
            words = f"Gave up after wait_timeout ({run.options['wait_timeout']} s). {found.message}"
            job.health = job.health._replace(diagnosis=found._replace(message=words, certain=True))


def _is_settled(job: Job) -> bool:
    return job.health.diagnosis.certain if job.health.diagnosis else not job.health.draining


def _version(job: Job) -> Obj | None:
    deployment = job.scope.get(job.catalog.deployment)
    return {"pod": deployment["spec"]["template"]["spec"], "content": served_content(deployment)} if deployment else None


def _kinds_to_watch(job: Job) -> list[Resource]:
    if job.runs_here:
        return [POD, REPLICA_SET, DEPLOYMENT]
    if job.mode == OLM and job.catalog.source_type != ADDRESS:
        return [POD, CATALOG_SOURCE, SERVICE, *([CONFIG_MAP] if job.catalog.config_map else [])]
    return [POD] if job.mode == STANDALONE else [POD, CATALOG_SOURCE]
