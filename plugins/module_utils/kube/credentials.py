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
from .kubeconfig import Context, read_credential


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


def from_kubeconfig(context: Context, environ: Mapping[str, str], timeout: float, persist: bool | None) -> CredentialSource:
    user = context.user

    def load() -> Credentials:
        certificate, key = user.pem("client-certificate"), user.pem("client-key")
        if key and not certificate:
            raise InvalidInput(user.field, "has a client key but no client certificate.")
        authorization = ""
        if user.text("tokenFile"):
            path = user.locate(user.text("tokenFile"))
            authorization = bearer(user.field, read_credential(f"{user.field} tokenFile", path, user.files))
        elif user.text("token"):
            authorization = bearer(user.field, user.text("token"))
        elif user.text("username"):
            authorization = basic(user.text("username"), user.text("password"))
        elif user.values.get("exec"):
            issued = _run_plugin(context, environ, timeout)
            return issued if issued.certificate else Credentials(issued.authorization, certificate, key)
        elif user.values.get("auth-provider"):
            # Imported late: few runs need it, or urllib.request with it.
            from .auth_provider import provider_token

            authorization = bearer(user.field, provider_token(user, environ, timeout, persist))
        return Credentials(authorization, certificate, key)

    return load


def _run_plugin(context: Context, environ: Mapping[str, str], timeout: float) -> Credentials:
    """Runs an exec plugin. Its output is never quoted, as either stream may hold a credential."""
    user = context.user
    try:
        plugin = user.values["exec"]
        command = user.locate(plugin["command"]) if os.sep in plugin["command"] else plugin["command"]
        arguments = [command, *map(str, plugin.get("args") or [])]
        environment = {**environ, **{str(entry["name"]): str(entry["value"]) for entry in plugin.get("env") or []}}
    except (KeyError, TypeError):
        raise InvalidInput(user.field, "exec needs a command, and each env entry a name and a value.") from None
    spec: dict[str, object] = {"interactive": False}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = _cluster_info(context)
    request = {"apiVersion": plugin.get("apiVersion"), "kind": "ExecCredential", "spec": spec}
    environment["KUBERNETES_EXEC_INFO"] = json.dumps(request)

    def failed(what: str, advice: str = "Run it by hand to see why") -> Failure:
        # A whole command line in `command` could hold a credential.
        return Failure("CredentialsFailed", f"The credential plugin {command.partition(' ')[0]} {what}. {advice}.")

    try:
        # No pipe for stderr: an agent that the plugin starts would hold it open, and us waiting.
        unused = subprocess.DEVNULL
        done = subprocess.run(
            arguments, env=environment, stdin=unused, stdout=subprocess.PIPE, stderr=unused, timeout=timeout, check=False
        )
    except OSError as error:
        hint = " ".join(str(plugin.get("installHint") or "Install it, or put its folder in PATH").split())
        raise failed(f"cannot be started ({error.strerror})", hint.rstrip(".")) from None
    except subprocess.TimeoutExpired:
        raise failed(f"gave no answer in {timeout:g} s") from None
    if done.returncode:
        raise failed(f"ended with exit code {done.returncode}")
    try:
        status = json.loads(done.stdout)["status"]
        authorization = bearer(user.field, status["token"]) if status.get("token") else ""
        if authorization and not status.get("clientCertificateData"):
            return Credentials(authorization)
        return Credentials(authorization, status["clientCertificateData"] + "\n", status["clientKeyData"] + "\n")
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
