"""What target_config reads from the cluster."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Callable

from .._engine.names import first_few, grouped, quoted
from .._engine.operator import etcd_operator_runs
from .._engine.parallel import attempt, together
from .._engine.read import FEW_IN_NAMESPACE, Found, Reader
from .._etcd.env import compute_env, read_sources
from .._etcd.openshift import ENDPOINTS, NETWORK, OPERATORS_CONFIG_MAPS, cluster_family
from .._etcd.revisions import MIRROR, PLACEHOLDER, by_number, pod_template, revision_of, revision_selector
from .._kube.errors import NAMESPACE_MISSING, NAMESPACE_TERMINATING, Failure
from .._kube.resources import CONFIG_MAP, NAMESPACE, POD, Obj, Ref, annotations_of, is_terminating
from .plan import Snapshot, would_write
from .plan_configmap import Data
from .plan_revisions import Revisions
from .render import LOG_LEVELS, render_all, uses_addresses
from .spec import Spec, Values
from .validate import check_usage


def observe(reader: Callable[[], Reader], spec: Spec, *, check_mode: bool) -> Snapshot:
    """The reader is made on demand, so that a mistake in a template is reported before a bad connection."""
    warnings: list[str] = []
    data, configmaps, (gate_is_on, gate_advice), namespace_error, revisions = together(
        lambda: _render(reader, spec, spec.values, warnings) if spec.values else {},
        lambda: _read_configmaps(reader(), spec),
        lambda: _read_gate(reader(), spec),
        lambda: _read_namespace_error(reader(), spec.namespace) if check_mode else None,
        lambda: _read_revisions(reader(), spec) if spec.revisions else {},
    )
    if not spec.values and (missing := [ref.name for ref, found in configmaps.items() if found is None]):
        warnings.append(
            f"Nothing to delete: the namespace {spec.namespace} has no ConfigMap {first_few(missing)}."
        )
    wanted = {ref: data.get(ref.name) for ref in spec.refs}
    gated = spec.restart_groups if gate_is_on else {}
    snapshot = Snapshot(
        wanted, configmaps, gated, gate_advice, namespace_error, warnings=warnings, revisions=revisions
    )
    if any(ref in wanted and would_write(spec, snapshot, ref) for ref in OPERATORS_CONFIG_MAPS):
        return replace(snapshot, etcd_operator_runs=etcd_operator_runs(reader()))
    return snapshot


def _render(reader: Callable[[], Reader], spec: Spec, values: Values, warnings: list[str]) -> dict[str, Data]:
    """Completes the values from the cluster, and renders with them."""
    if spec.env_profile:
        computed = compute_env(read_sources(reader()), values.image, spec.env_profile)
        values = replace(values, env={**computed.env, **values.env})
        warnings += computed.warnings
    if values.log_level not in ("", *LOG_LEVELS):
        levels = ", ".join(LOG_LEVELS)
        warnings.append(f"log_level {quoted(values.log_level)} is none of {levels}, so it counts as Normal.")
    if values.ip_family == "auto":
        needed = any(uses_addresses(template.text) for template in spec.templates)
        values = replace(values, ip_family=_read_ip_family(reader()) if needed else "ipv4")
    warnings += check_usage(spec.templates, spec.given, values.env.keys())
    return render_all(spec.templates, values, spec.common_keys)


def _read_configmaps(reader: Reader, spec: Spec) -> dict[Ref, Found]:
    found = reader.get_many(spec.refs)
    if len(found) > FEW_IN_NAMESPACE:
        first, last = found[spec.refs[0]], found[spec.refs[-1]]
        if isinstance(first, Failure) and first is last:  # The list failed.
            raise first
        # The Ansible Operator starts to watch a kind when it sees a GET of an owned object, never on a list.
        owned = (
            ref
            for ref, obj in found.items()
            if isinstance(obj, dict) and obj["metadata"].get("ownerReferences")
        )
        if ref := next(owned, None):
            reader.get(ref)
    return found


def _read_revisions(reader: Reader, spec: Spec) -> dict[Ref, Revisions]:
    revisions = reader.list(CONFIG_MAP, spec.namespace, labels=revision_selector())
    listed = grouped((one["metadata"]["name"].rpartition("-")[0], one) for one in revisions)
    return {ref: by_number(ref.name, listed.get(ref.name, ())) for ref in spec.restart_groups}


def read_nodes(reader: Reader, ref: Ref, revisions: Revisions) -> list[Obj]:
    """The revision that each node runs, by its mirror pod. Empty if the ConfigMap holds no pod."""
    latest = max(revisions, default=0)
    template = attempt(pod_template, revisions[latest]) if latest else None
    if not isinstance(template, dict):
        return []
    # A per-node value may be part of the pod's name or namespace.
    name = ".+".join(map(re.escape, PLACEHOLDER.split(template["metadata"]["name"])[::2]))
    namespace = str(template["metadata"].get("namespace") or "default")
    pods = reader.list(POD, "" if PLACEHOLDER.search(namespace) else namespace, metadata_only=True)
    return [
        {"configmap": ref.name, "node": owner["name"], "revision": revision_of(pod) or None, "latest": latest}
        for pod in pods
        for owner in pod["metadata"].get("ownerReferences") or ()
        if MIRROR in annotations_of(pod)
        and re.fullmatch(f"{name}-{re.escape(owner['name'])}", pod["metadata"]["name"])
    ]


def _read_gate(reader: Reader, spec: Spec) -> tuple[bool, str]:
    """Whether the gate is on, and what to advise if it turns out closed."""
    if spec.quorum_gate != "auto" or not spec.restart_groups:
        return spec.quorum_gate == "always", ""
    ref = ENDPOINTS._replace(namespace=spec.namespace)
    try:
        return reader.get(ref) is not None, ""
    except Failure:
        return (
            True,
            f" The gate is on because {ref} cannot be read; with no etcd here, set quorum_gate to never.",
        )


def _read_ip_family(reader: Reader) -> str:
    try:
        network = reader.find(NETWORK)
    except Failure as failure:
        # Guessing IPv4 here would move an IPv6 cluster's members off their addresses.
        raise Failure(
            failure.reason, f"Set ip_family, since {NETWORK} cannot be read. {failure.message}"
        ) from None
    return cluster_family(network) if network else "ipv4"


def _read_namespace_error(reader: Reader, name: str) -> Failure | None:
    found = attempt(reader.get, Ref(NAMESPACE, "", name))
    if found is None:
        return Failure(*NAMESPACE_MISSING)
    if not isinstance(found, Failure) and is_terminating(found):
        return Failure(*NAMESPACE_TERMINATING)
    return None
