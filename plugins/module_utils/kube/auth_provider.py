"""Tokens of a kubeconfig's `auth-provider`. As in kubectl, the only provider is oidc.

Not left to the kubernetes package, which asks an issuer with a public CA where to send the refresh token without verifying TLS.
"""

from __future__ import annotations

import base64
import fcntl
import http.client
import json
import os
import shutil
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from urllib.parse import quote_plus, urlencode, urlsplit

from .documents import dump_document, load_documents
from .errors import Failure, InvalidInput
from .kubeconfig import Stanza
from .proxies import choose_proxy
from .resources import Obj
from .responses import no_answer
from .tls import client_context

_EXPIRY_MARGIN_SECONDS = 10
_MAX_ANSWER_BYTES = 1024 * 1024


def provider_token(user: Stanza, environ: Mapping[str, str], timeout: float, persist: bool | None) -> str:
    """With `persist` unset, new tokens are saved only if the issuer replaced the refresh token, which spends the old one."""
    config = _config(user, user.values)
    if _is_current(config.text("id-token")):
        return config.text("id-token")
    if persist is False or not user.path or user.files.was_delivered(user.path):
        config.values.update(_renew(config, environ, timeout))
        return config.text("id-token")

    path = os.path.realpath(user.path)
    with _locked(os.path.dirname(path)):
        # Another fork may have renewed since we read the file.
        documents = load_documents(user.field, user.files.read(user.field, path), secret=True)
        entries = [entry for document in documents for entry in document.get("users") or []]
        stored = _config(user, next((entry["user"] for entry in entries if str(entry["name"]) == user.name), user.values))
        if not _is_current(stored.text("id-token")):
            tokens = _renew(stored, environ, timeout)
            replaced = tokens["refresh-token"] != stored.text("refresh-token")
            stored.values.update(tokens)
            if persist:
                _save(user, path, documents)
            elif replaced:
                with suppress(Failure):  # A read-only file is its owner's way of saying no.
                    _save(user, path, documents)
    config.values.update(stored.values)
    return config.text("id-token")


def _config(user: Stanza, values: Obj) -> Stanza:
    provider = values.get("auth-provider")
    if not isinstance(provider, dict) or provider.get("name") != "oidc" or not isinstance(provider.get("config"), dict):
        advice = "use the cloud's exec plugin, such as gke-gcloud-auth-plugin or kubelogin"
        raise InvalidInput(user.field, f"auth-provider must have the name oidc and a config; for any other, {advice}.")
    return user._replace(values=provider["config"])


def _is_current(token: str) -> bool:
    try:
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        return bool(claims["exp"] > time.time() + _EXPIRY_MARGIN_SECONDS)
    except (ValueError, LookupError, TypeError):
        return False


def _renew(config: Stanza, environ: Mapping[str, str], timeout: float) -> dict[str, str]:
    def failed(why: str) -> Failure:
        return Failure("CredentialsFailed", f"The OIDC token of {config.field} has expired and cannot be renewed. {why}")

    def ask(url: object, headers: Mapping[str, str], form: Mapping[str, str] | None = None) -> Obj:
        if not isinstance(url, str) or not url.startswith("https://") or "@" in url:
            raise failed("Its issuer and token endpoint must be plain https URLs.")
        try:
            request = urllib.request.Request(url, urlencode(form).encode() if form else None, dict(headers))
            with _opener(config, url, environ).open(request, timeout=timeout) as answer:
                if answer.status != 200:
                    raise failed(f"{url} answered {answer.status}; log in again.")
                return dict(json.loads(answer.read(_MAX_ANSWER_BYTES)))
        except (OSError, http.client.HTTPException) as error:
            cause = no_answer(url, error, timeout, via_proxy=False).message
            raise failed(cause.replace("ca_cert", "idp-certificate-authority")) from None
        except (ValueError, TypeError):
            raise failed(f"{url} does not answer as an OIDC issuer does.") from None

    if not config.text("refresh-token"):
        raise failed("It has no refresh-token; log in again.")
    discovery = ask(config.text("idp-issuer-url").rstrip("/") + "/.well-known/openid-configuration", {})
    form, headers = {"grant_type": "refresh_token", "refresh_token": config.text("refresh-token")}, {}
    client, secret = config.text("client-id"), config.text("client-secret")
    methods = discovery.get("token_endpoint_auth_methods_supported") or ["client_secret_basic"]
    if secret and "client_secret_basic" in methods:
        headers["Authorization"] = "Basic " + base64.b64encode(f"{quote_plus(client)}:{quote_plus(secret)}".encode()).decode()
    else:
        form.update({"client_id": client, **({"client_secret": secret} if secret else {})})
    tokens = ask(discovery.get("token_endpoint"), headers, form)
    if not tokens.get("id_token"):
        raise failed("The issuer sent no id_token; log in again.")
    return {"id-token": str(tokens["id_token"]), "refresh-token": str(tokens.get("refresh_token") or form["refresh_token"])}


def _opener(config: Stanza, url: str, environ: Mapping[str, str]) -> urllib.request.OpenerDirector:
    """One that follows no redirect, which would carry the client's secret elsewhere."""
    opener = urllib.request.OpenerDirector()
    if proxy := choose_proxy(urlsplit(url), {}, "", environ):
        opener.add_handler(urllib.request.ProxyHandler({"https": proxy}))
    tls = client_context(f"{config.field} idp-certificate-authority", config.pem("idp-certificate-authority"))
    opener.add_handler(urllib.request.HTTPSHandler(context=tls))
    return opener


@contextmanager
def _locked(folder: str) -> Iterator[None]:
    """The folder and not the file, which saving replaces."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # NFS locks only what is open for writing.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _save(user: Stanza, path: str, documents: list[Obj]) -> None:
    try:
        with open(path, "r+b"), tempfile.TemporaryDirectory(dir=os.path.dirname(path)) as scratch:
            draft, owner = shutil.copy(path, scratch), os.stat(path)
            with open(draft, "w", encoding="utf-8") as file:
                file.write("---\n".join(map(dump_document, documents)))
            with suppress(PermissionError):  # Under become, the file must stay its owner's.
                os.chown(draft, owner.st_uid, owner.st_gid)
            os.replace(draft, path)
    except OSError as error:
        raise Failure("CredentialsFailed", f"The renewed token of {user.field} cannot be saved: {error.strerror}.") from None
