"""target_config from options to result."""

from __future__ import annotations

from collections.abc import Sequence

from ..engine.entry import Run
from ..engine.names import check_namespace, quoted
from ..engine.operator import follow_operator
from ..engine.parallel import together
from ..kube.resources import CONFIG_MAP, Obj, Ref
from .converge import Convergence
from .gate import Gate, not_asked
from .inputs import REASON_KEY, VERSION_KEY, Template, check_env, check_unicode, check_variables, templates_of
from .observe import namespace_obstacle, read_configmaps, read_ip_family
from .render import LOG_LEVELS, Values, uses_addresses
from .wanted import render_all

_FROM_OPERATOR = {"log_level": "logLevel", "force_redeployment_reason": "forceRedeploymentReason"}


def reconcile(run: Run) -> None:
    options = run.options
    run.result["quorum"] = not_asked("NotAsked", "The run ended before it came to the gate.")
    operator = follow_operator(run)
    if operator and not operator.managed:
        return
    namespace = check_namespace("namespace", options["namespace"])
    gate = Gate(run, options["quorum_gate"], namespace, options["etcd"])
    templates = templates_of(options, run.files)
    refs = {template.name: Ref(CONFIG_MAP, namespace, template.name) for template in templates}
    gated = {refs[template.name] for template in templates if template.gated}

    run.progress.start("reading ConfigMaps")
    data, observed, gate_is_on, obstacle = together(
        lambda: _render(run, templates, operator.spec if operator else {}) if options["state"] == "present" else {},
        lambda: read_configmaps(run.client, list(refs.values())),
        lambda: gated and gate.is_on,
        lambda: namespace_obstacle(run.client, namespace) if run.check_mode else None,
    )
    if gate_is_on:
        run.result["quorum"] = not_asked("NothingToChange", "No gated ConfigMap was about to change.")
    else:
        gated = set()
        run.result["quorum"] = not_asked("GateOff", "No ConfigMap is behind the gate.")
    Convergence(run, {ref: data.get(name) for name, ref in refs.items()}, gated, gate, obstacle).carry_out(observed)


def _render(run: Run, templates: Sequence[Template], operator_spec: Obj) -> dict[str, dict[str, str]]:
    inherited = {option: str(operator_spec.get(field) or "") for option, field in _FROM_OPERATOR.items()}

    def text(name: str) -> str:
        return check_unicode(name, inherited.get(name, "") if run.options[name] is None else run.options[name])

    env, variables = check_env(run.options["env"]), check_variables(run.options["variables"])
    if run.options["compute_env"]:
        from .env_info import read_env  # Only this option needs it.

        env = {**read_env(run, text("image"), run.options["profile"]).env, **env}
    if text("log_level") not in ("", *LOG_LEVELS):
        run.warnings.append(f"log_level {quoted(text('log_level'))} is none of {', '.join(LOG_LEVELS)}, so it counts as Normal.")
    family = run.options["ip_family"]
    if family == "auto":
        family = read_ip_family(run.client) if any(uses_addresses(template.text) for template in templates) else "ipv4"
    values = Values(text("image"), text("operator_image"), text("log_level"), family, env, variables)
    return render_all(templates, values, {REASON_KEY: text("force_redeployment_reason"), VERSION_KEY: text("version")})
