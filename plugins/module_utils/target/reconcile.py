"""target_config from options to result."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..engine.entry import Run
from ..engine.names import check_namespace, quoted
from ..engine.operator import follow_operator
from ..engine.parallel import together
from ..engine.wording import first_few
from ..kube.errors import Failure, InvalidInput
from ..kube.resources import CONFIG_MAP, Obj, Ref
from .converge import Convergence
from .gate import Gate, not_asked
from .inputs import Template, check_env, check_unicode, check_variables, restart_groups, templates_of
from .observe import namespace_obstacle, read_configmaps, read_ip_family
from .plan import REASON_KEY, VERSION_KEY, plan
from .render import LOG_LEVELS, OPTION_OF, Values, uses_addresses
from .unused import check_usage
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
    gated = {refs[name]: group for name, group in restart_groups(templates).items()}

    run.progress.start("reading ConfigMaps")
    data, observed, gate_is_on, obstacle = together(
        lambda: _render(run, templates, operator.spec if operator else {}) if options["state"] == "present" else {},
        lambda: read_configmaps(run.client, list(refs.values())),
        lambda: gated and gate.is_on,
        lambda: namespace_obstacle(run.client, namespace) if run.check_mode else None,
    )
    wanted = {ref: data.get(name) for name, ref in refs.items()}
    if options["state"] == "absent" and (missing := [ref.name for ref, found in observed.items() if found is None]):
        run.warnings.append(f"Nothing to delete: the namespace {namespace} has no ConfigMap {first_few(missing)}.")
    if gate_is_on:
        run.result["quorum"] = not_asked("NothingToChange", "No gated ConfigMap was about to change.")
    else:
        if gated:
            _check_gate_off(run, templates, {ref: wanted[ref] for ref in gated}, observed)
        gated = {}
        run.result["quorum"] = not_asked("GateOff", "No ConfigMap is behind the gate.")
    Convergence(run, wanted, gated, gate, obstacle).carry_out(observed)


def _check_gate_off(
    run: Run,
    templates: Sequence[Template],
    gated: Mapping[Ref, dict[str, str] | None],
    observed: Mapping[Ref, Obj | Failure | None],
) -> None:
    """A task that expects a gate must not go without one in silence."""
    if run.options["quorum_gate"] == "never":
        if run.options["etcd"] is not None:
            run.warnings.append("The gate is off although the option etcd is set, because quorum_gate is never.")
        return
    advice = "Set the option etcd; or, if no etcd restarts with these ConfigMaps, set quorum_gate to never."
    if insisting := next((template for template in templates if template.gated), None):
        refusal = InvalidInput(f"{insisting.field}.gated", f"is true, but nothing names an etcd. {advice}")
        # The CRD of 0.1.0 stored `gated: true` in every entry that left it out. Such a resource stays Ready while it is settled.
        found = ((ref, observed[ref]) for ref in gated)
        if not run.client.connection.primary or any(
            isinstance(one, Failure) or plan(ref, gated[ref], run.options["on_conflict"], one).writes for ref, one in found
        ):
            raise refusal
        run.warnings.append(refusal.message)
    elif any(template.gated is False for template in templates):
        names = first_few([ref.name for ref in gated])
        run.warnings.append(f"Some entries say gated: false, but no gate guards {names} either: nothing names an etcd. {advice}")


def _render(run: Run, templates: Sequence[Template], operator_spec: Obj) -> dict[str, dict[str, str]]:
    inherited = {option: str(operator_spec.get(field) or "") for option, field in _FROM_OPERATOR.items()}

    def text(name: str) -> str:
        return check_unicode(name, inherited.get(name, "") if run.options[name] is None else run.options[name])

    env, variables = check_env(run.options["env"]), check_variables(run.options["variables"])
    given = {name: option for name, option in OPTION_OF.items() if run.options[option] and run.options[option] != "auto"}
    given.update({name: f"variables.{name}" for name in variables})
    if run.options["compute_env"]:
        from .env_info import read_env  # Only this option needs it.

        env = {**read_env(run, text("image"), run.options["profile"]).env, **env}
        given.pop("IMAGE")  # The environment holds it.
        given.setdefault("COMPUTED_ENV_VARS", "compute_env")
    if text("log_level") not in ("", *LOG_LEVELS):
        run.warnings.append(f"log_level {quoted(text('log_level'))} is none of {', '.join(LOG_LEVELS)}, so it counts as Normal.")
    family = run.options["ip_family"]
    if family == "auto":
        family = read_ip_family(run.client) if any(uses_addresses(template.text) for template in templates) else "ipv4"
    values = Values(text("image"), text("operator_image"), text("log_level"), family, env, variables)
    run.warnings += check_usage(templates, given, env.keys())
    return render_all(templates, values, {REASON_KEY: text("force_redeployment_reason"), VERSION_KEY: text("version")})
