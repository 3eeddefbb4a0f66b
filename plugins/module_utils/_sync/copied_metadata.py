"""Which of a source's labels and annotations go to its copies."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from urllib.parse import unquote

from .._engine.ownership import MANAGED_BY_LABEL
from .namespaces import Patterns

_NEVER_COPIED = re.compile(
    # These hold the source's whole content.
    r".*last-applied|.*/last-handled-configuration|kapp\.k14s\.io/original|objectset\.rio\.cattle\.io/"
    r"|openshift\.io/token-secret"
    # These say who owns the source.
    r"|reconcile\.kube/|operator-sdk/|kubernetes\.io/service-account\.(name|uid)$"
    rf"|{re.escape(MANAGED_BY_LABEL)}$"
)
# These tools prune, overwrite, replicate or inject into an object with their keys. Subdomains count too.
_TOOL_DOMAINS = (
    "argoproj.io",
    "helm.sh",
    "fluxcd.io",
    "flux.weave.works",
    "k14s.io",
    "carvel.dev",
    "cattle.io",
    "werf.io",
    "applyset.kubernetes.io",
    "config.k8s.io",
    "configmanagement.gke.io",
    "configsync.gke.io",
    "addonmanager.kubernetes.io",
    "emberstack.com",
    "mittwald.de",
    "kubed.appscode.com",
    "kyverno.io",
    "hnc.x-k8s.io",
    "clustersecret.io",
    "cert-manager.io",
    "certmanager.k8s.io",
    "external-secrets.io",
    "sealedsecrets.bitnami.com",
    "secrets.hashicorp.com",
    "secrets-store.csi.k8s.io",
    "operator.1password.io",
    "crossplane.io",
    "cluster.x-k8s.io",
    "openshift.io",
    "operators.coreos.com",
    "operatorframework.io",
    "open-cluster-management.io",
)
# Argo CD tracks its objects by app.kubernetes.io/instance.
# Kubernetes cleans up tokens by the legacy-token labels.
_TOOL_KEY = re.compile(
    rf"([^/]+\.)?({'|'.join(map(re.escape, _TOOL_DOMAINS))})/"
    r"|app\.kubernetes\.io/instance$|kubernetes\.io/legacy-token-|olm\."
)
_HELM_LABELS = {("owner", "helm"), ("heritage", "Helm")}

# Such text may hold an earlier secret value, which no comparison with the current values would find.
_HOLDS_A_VALUE = re.compile(r"--from-literal|--docker-password|PRIVATE KEY-----")
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|[nrt])")
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{8,}")
# A shorter value turns up by chance inside other words, so it counts only as a word of its own.
_DISTINCTIVE = 6
_DISTINCTIVE_LINE = 12


class LeftOut:
    """The values that a rule does not copy."""

    def __init__(self, values: list[bytes]) -> None:
        self._values = [value for value in values if value.strip()]

    def appear_in(self, text: str) -> bool:
        if not self._values:
            return False
        readings = list(_readings(text))
        letters = " ".join(map(_letters, readings))
        return any(fragment in letters for fragment in self._fragments) or any(
            pattern.search(reading)
            for pattern in (_HOLDS_A_VALUE, *self._short_values)
            for reading in readings
        )

    @cached_property
    def _fragments(self) -> set[str]:
        """Each value, whole and in parts, without the punctuation and white space that quoting changes."""
        fragments: set[str] = set()
        for value in self._values:
            text = value.decode(errors="replace")
            whole = (
                text,
                base64.b64encode(value).decode(),
                value.hex(),
                value.hex().upper(),
                *_json_strings(text),
            )
            fragments.update(part for part in map(_letters, whole) if len(part) >= _DISTINCTIVE)
            lines = (line for line in text.splitlines() if not line.startswith("-----"))
            parts = (part for line in lines for part in (line, re.split("[=:]", line, maxsplit=1)[-1]))
            fragments.update(part for part in map(_letters, parts) if len(part) >= _DISTINCTIVE_LINE)
        return fragments

    @cached_property
    def _short_values(self) -> list[re.Pattern[str]]:
        short = [
            value for value in self._values if len(_letters(value.decode(errors="replace"))) < _DISTINCTIVE
        ]
        forms = {
            form.decode(errors="replace")
            for value in short
            for form in (value.strip(), base64.b64encode(value))
        }
        return [re.compile(rf"(?<![^\W_]){re.escape(form)}(?![^\W_])") for form in forms]


def copied(entries: Mapping[str, str], patterns: Patterns | None, left_out: LeftOut) -> dict[str, str]:
    """A key named in full is copied. A glob skips other tools' keys, and values that the rule leaves out."""
    return {
        key: value
        for key, value in entries.items()
        if patterns and patterns.matches(key) and not _NEVER_COPIED.match(key)
        if key in patterns.names
        or not (_TOOL_KEY.match(key) or (key, value) in _HELM_LABELS or left_out.appear_in(value))
    }


def _readings(text: str, depth: int = 2) -> Iterator[str]:
    """The text as it stands, and with its JSON escapes, percent-encoding and base64 undone."""
    unescaped = _ESCAPE.sub(lambda escape: chr(int(escape[1] or escape[2] or "a", 16)), text)
    yield from {text, unescaped, re.sub(r"\\+(.)", r"\1", text), unquote(text)}
    if depth:
        # Removing line breaks joins wrapped base64. Padded to whole groups, all runs decode at once.
        runs = _BASE64.findall(re.sub(r"[\r\n]", "", unescaped))
        padded = "".join(run + "A" * (4 - len(run) % 4) for run in runs)
        yield from _readings(base64.urlsafe_b64decode(padded).decode(errors="replace"), depth - 1)


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text)


def _json_strings(text: str) -> list[str]:
    """The string values of a JSON document, such as the passwords of a pull secret."""
    strings: list[str] = []
    try:
        json.loads(
            text, object_pairs_hook=lambda pairs: strings.extend(v for _key, v in pairs if isinstance(v, str))
        )
    except (ValueError, RecursionError):
        return []
    return strings
