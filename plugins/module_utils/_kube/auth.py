"""Who we are to the API server: fixed credentials, and those that a file or a program renews."""

from __future__ import annotations

import base64
import json
import math
import os
import re
import subprocess
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Callable

from .errors import Failure, InvalidInput
from .files import Files
from .kubeconfig import Context, read_credential
from .oidc import EXPIRY_MARGIN_SECONDS, OidcTokens, expiry_of
from .reasons import Reason

TOKEN_FILE_SECONDS = 60  # As in client-go, a token file is read again this often.
_BEARER_PREFIX = re.compile(r"^bearer\s+", re.IGNORECASE)
_TOKEN = re.compile(r"[\x21-\x7e]+")


@dataclass(frozen=True)
class Credentials:
    authorization: str = field(default="", repr=False)
    certificate: str = field(default="", repr=False)
    key: str = field(default="", repr=False)
    renew_at: float = math.inf  # In seconds since the epoch.


# Called before the first request, at `renew_at`, and when the server answers 401.
CredentialSource = Callable[[], Credentials]


def bearer(option: str, token: str) -> str:
    token = _BEARER_PREFIX.sub("", token.strip())
    if not _TOKEN.fullmatch(token):
        raise InvalidInput(
            option, "the token is empty, or holds a space, a line break or a character outside ASCII."
        )
    return f"Bearer {token}"


def basic(username: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()


def token_file(option: str, path: str, files: Files) -> CredentialSource:
    return lambda: Credentials(
        bearer(option, files.read(option, path)), renew_at=time.time() + TOKEN_FILE_SECONDS
    )


def from_kubeconfig(
    context: Context, environ: Mapping[str, str], timeout: float, persist: bool | None
) -> CredentialSource:
    user = context.user
    oidc = OidcTokens(user, environ, timeout, persist)

    def load() -> Credentials:
        certificate, key = user.pem("client-certificate"), user.pem("client-key")
        if key and not certificate:
            raise InvalidInput(user.field, "has a client key but no client certificate.")
        authorization, renew_at = "", math.inf
        token_path = user.text("tokenFile") and user.locate(user.text("tokenFile"))
        # As in kubectl, `token` stands in for a tokenFile that is missing.
        if token_path and (user.files.exists(token_path) or not user.text("token")):
            authorization = bearer(
                user.field, read_credential(f"{user.field} tokenFile", token_path, user.files)
            )
            renew_at = time.time() + TOKEN_FILE_SECONDS
        elif user.text("token"):
            authorization = bearer(user.field, user.text("token"))
        elif user.text("username"):
            authorization = basic(user.text("username"), user.text("password"))
        elif user.values.get("exec") and not certificate:  # As in kubectl, any fixed credential comes first.
            return _run_plugin(context, environ, timeout)
        elif user.values.get("auth-provider"):
            token = oidc.id_token()
            authorization, renew_at = bearer(user.field, token), _shortly_before(expiry_of(token))
        return Credentials(authorization, certificate, key, renew_at)

    return load


def _shortly_before(expiry: float) -> float:
    """At least a second from now, so that a wrong clock does not cause a renewal for every request."""
    return max(expiry - EXPIRY_MARGIN_SECONDS, time.time() + 1)


def _run_plugin(context: Context, environ: Mapping[str, str], timeout: float) -> Credentials:
    """Runs an exec plugin. Its output is never quoted, as either stream may hold a credential."""
    user, plugin = context.user, context.user.values["exec"]
    if not _is_well_formed(plugin):
        cause = (
            "exec needs a command, and each env entry a name. The command is text; args and env are lists."
        )
        raise InvalidInput(user.field, cause)
    command = user.locate(plugin["command"]) if os.sep in plugin["command"] else plugin["command"]
    environment = dict(environ)
    for entry in plugin.get("env") or []:
        environment[str(entry["name"])] = "" if entry.get("value") is None else str(entry["value"])
    spec: dict[str, object] = {"interactive": False}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = _cluster_info(context)
    request = {"apiVersion": plugin.get("apiVersion"), "kind": "ExecCredential", "spec": spec}
    environment["KUBERNETES_EXEC_INFO"] = json.dumps(request)

    def failed(what: str, advice: str = "Run it by hand to see why") -> Failure:
        # Only the first word: if `command` is a whole command line, the rest could hold a credential.
        return Failure(
            Reason.CREDENTIALS_FAILED, f"The credential plugin {command.partition(' ')[0]} {what}. {advice}."
        )

    try:
        # stderr is not a pipe, because a daemon that the plugin starts would keep it open, and we would wait.
        done = subprocess.run(
            [command, *map(str, plugin.get("args") or [])],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            timeout=timeout,
            check=False,
        )
    except OSError as error:
        hint = " ".join(str(plugin.get("installHint") or "Install it, or put its folder in PATH").split())
        raise failed(f"cannot be started ({error.strerror})", hint.rstrip(".")) from None
    except ValueError:
        raise InvalidInput(user.field, "exec has a NUL character, or an env name with = in it.") from None
    except subprocess.TimeoutExpired:
        raise failed(f"gave no answer in {timeout:g} s") from None
    if done.returncode:
        raise failed(f"ended with exit code {done.returncode}")
    try:
        status = json.loads(done.stdout)["status"]
        authorization = bearer(user.field, status["token"]) if status.get("token") else ""
        renew_at = math.inf
        if expiry := status.get("expirationTimestamp"):
            # Python 3.9 parses neither a Z nor every length of fraction.
            expiry = re.sub(r"\.\d+", "", expiry).replace("Z", "+00:00")
            renew_at = _shortly_before(datetime.fromisoformat(expiry).timestamp())
        if authorization and not status.get("clientCertificateData"):
            return Credentials(authorization, renew_at=renew_at)
        return Credentials(
            authorization, status["clientCertificateData"] + "\n", status["clientKeyData"] + "\n", renew_at
        )
    except (ValueError, KeyError, TypeError, AttributeError):
        raise failed("printed no ExecCredential with a token or a certificate") from None


def _is_well_formed(plugin: object) -> bool:
    return (
        isinstance(plugin, dict)
        and isinstance(plugin.get("command"), str)
        and all(isinstance(plugin.get(key) or [], list) for key in ("args", "env"))
        and all(isinstance(entry, dict) and "name" in entry for entry in plugin.get("env") or [])
    )


def _cluster_info(context: Context) -> dict[str, object]:
    cluster = context.cluster
    shared = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url")
    info = {key: cluster.values[key] for key in shared if key in cluster.values}
    if authority := cluster.pem("certificate-authority"):
        info["certificate-authority-data"] = base64.b64encode(authority.encode()).decode()
    extensions = cluster.values.get("extensions")
    for extension in extensions if isinstance(extensions, list) else ():
        if isinstance(extension, dict) and extension.get("name") == "client.authentication.k8s.io/exec":
            info["config"] = extension.get("extension")
    return info
