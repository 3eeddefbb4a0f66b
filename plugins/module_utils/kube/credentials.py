"""Who we are to the API server: fixed credentials, and those that a file or a program renews."""

from __future__ import annotations

import base64
import json
import os
import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Callable

from .errors import Failure, InvalidInput
from .files import Files
from .kubeconfig import Context


@dataclass(frozen=True)
class Credentials:
    authorization: str = field(default="", repr=False)
    certificate: str = field(default="", repr=False)
    key: str = field(default="", repr=False)


# Called once before the first request, and again when the server answers 401.
CredentialSource = Callable[[], Credentials]


def bearer(option: str, token: str) -> str:
    token = re.sub(r"^bearer\s+", "", token.strip(), flags=re.IGNORECASE)
    if not re.fullmatch(r"[\x21-\x7e]+", token):
        raise InvalidInput(option, "the token is empty, or holds a space, a line break or a character outside ASCII.")
    return f"Bearer {token}"


def basic(username: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()


def token_file(option: str, path: str, files: Files) -> CredentialSource:
    return lambda: Credentials(bearer(option, files.read(option, path)))


def from_kubeconfig(context: Context, environ: Mapping[str, str], timeout: float, persist: bool) -> CredentialSource:
    user = context.user

    def load() -> Credentials:
        certificate, key = user.pem("client-certificate"), user.pem("client-key")
        authorization = ""
        if user.text("tokenFile"):
            authorization = bearer(user.field, user.files.read(user.field, user.locate(user.text("tokenFile"))))
        elif user.text("token"):
            authorization = bearer(user.field, user.text("token"))
        elif user.text("username"):
            authorization = basic(user.text("username"), user.text("password"))
        elif user.values.get("exec"):
            issued = _run_plugin(context, environ, timeout)
            return issued if issued.certificate else Credentials(issued.authorization, certificate, key)
        elif user.values.get("auth-provider"):
            # Imported late: this is the one use of the kubernetes package, which takes 0.4 s to load.
            from .auth_provider import provider_token

            authorization = bearer(user.field, provider_token(user, timeout, persist))
        return Credentials(authorization, certificate, key)

    return load


def _run_plugin(context: Context, environ: Mapping[str, str], timeout: float) -> Credentials:
    """Runs an exec plugin. Its output is never quoted, as either stream may hold a credential."""
    user = context.user
    try:
        plugin = user.values["exec"]
        command = user.locate(plugin["command"]) if os.sep in plugin["command"] else plugin["command"]
        arguments = [command, *map(str, plugin.get("args") or [])]
        environment = {**environ, **{entry["name"]: str(entry["value"]) for entry in plugin.get("env") or []}}
    except (KeyError, TypeError):
        raise InvalidInput(user.field, "exec needs a command, and each env entry a name and a value.") from None
    spec: dict[str, object] = {"interactive": False}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = _cluster_info(context)
    request = {"apiVersion": plugin.get("apiVersion"), "kind": "ExecCredential", "spec": spec}
    environment["KUBERNETES_EXEC_INFO"] = json.dumps(request)

    def failed(what: str) -> Failure:
        return Failure("CredentialsFailed", f"The credential plugin {command} {what}; run it by hand to see why.")

    try:
        done = subprocess.run(
            arguments, env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout, check=False
        )
    except OSError as error:
        raise failed(f"cannot be started ({error.strerror})") from None
    except subprocess.TimeoutExpired:
        raise failed(f"gave no answer in {timeout:g} s") from None
    if done.returncode:
        raise failed(f"ended with exit code {done.returncode}")
    try:
        status = json.loads(done.stdout)["status"]
        if status.get("token"):
            return Credentials(bearer(user.field, status["token"]))
        return Credentials("", status["clientCertificateData"], status["clientKeyData"])
    except (ValueError, KeyError, TypeError, AttributeError):
        raise failed("printed no ExecCredential with a token or a certificate") from None


def _cluster_info(context: Context) -> dict[str, object]:
    cluster = context.cluster
    shared = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url")
    info = {key: cluster.values[key] for key in shared if key in cluster.values}
    if authority := cluster.pem("certificate-authority"):
        info["certificate-authority-data"] = base64.b64encode(authority.encode()).decode()
    for extension in cluster.values.get("extensions") or []:
        if extension.get("name") == "client.authentication.k8s.io/exec":
            info["config"] = extension.get("extension")
    return info
