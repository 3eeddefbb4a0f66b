"""Tokens of a kubeconfig's `auth-provider`. As in kubectl, the only provider is oidc.

The kubernetes package renews them. tests/integration/connection/test_libraries.py shows what each guard
around it is for.
"""

from __future__ import annotations

import base64
import fcntl
import json
import os
import shutil
import ssl
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import quote_plus, unquote, urlsplit

from .documents import dump_documents, load_documents
from .errors import Failure, InvalidInput, connection_error, library_missing, root_cause
from .kubeconfig import KubeconfigEntry
from .reasons import Reason
from .resources import Obj
from .settings import choose_proxy

EXPIRY_MARGIN_SECONDS = 10
# Its claims are {"exp":1}. The package renews only a well-formed token.
_EXPIRED_TOKEN = "e30.eyJleHAiOjF9.e30"
_PACKAGE_LOCK = threading.Lock()


class OidcTokens:
    """With `persist` unset, new tokens are saved only if the issuer replaced the refresh token."""

    def __init__(
        self, user: KubeconfigEntry, environ: Mapping[str, str], timeout: float, persist: bool | None
    ) -> None:
        self._user, self._environ, self._timeout, self._persist = user, environ, timeout, persist
        # The refresh token that a read-only kubeconfig still holds after we used it up.
        self._spent_in_file = ""

    def id_token(self) -> str:
        user = self._user
        config = _provider_config(user, user.values)
        if not _is_current(config.text("id-token")):
            if self._persist is False or not user.path or user.files.was_delivered(user.path):
                config.values.update(_renew(config, self._environ, self._timeout))
            else:
                path = os.path.realpath(user.path)
                with _locked(os.path.dirname(path)):
                    config.values.update(self._renew_in_file(path, config))
        return config.text("id-token")

    def _renew_in_file(self, path: str, in_memory: KubeconfigEntry) -> Obj:
        """Reads the file again, as another fork may have spent the refresh token and saved a new one."""
        user = self._user
        documents = load_documents(user.field, user.files.read(user.field, path), secret=True)
        entries = (entry for document in documents for entry in document.get("users") or [])
        stored = _provider_config(
            user, next((one["user"] for one in entries if str(one["name"]) == user.name), user.values)
        )
        if _is_current(stored.text("id-token")):
            return stored.values
        refresh_token = stored.text("refresh-token")
        stored.values.update(
            _renew(
                in_memory if refresh_token == self._spent_in_file else stored, self._environ, self._timeout
            )
        )
        if self._persist or stored.text("refresh-token") != refresh_token:
            try:
                _save(user, path, documents)
            except Failure:
                self._spent_in_file = refresh_token
                if self._persist:
                    raise
        return stored.values


def expiry_of(token: str) -> float:
    """In seconds since the epoch; 0 for what is not a JWT."""
    try:
        return float(json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"])
    except (ValueError, LookupError, TypeError):
        return 0


def _is_current(token: str) -> bool:
    return expiry_of(token) > time.time() + EXPIRY_MARGIN_SECONDS


def _provider_config(user: KubeconfigEntry, values: Obj) -> KubeconfigEntry:
    provider = values.get("auth-provider")
    if (
        not isinstance(provider, dict)
        or provider.get("name") != "oidc"
        or not isinstance(provider.get("config"), dict)
    ):
        advice = "use the cloud's exec plugin, such as gke-gcloud-auth-plugin or kubelogin"
        raise InvalidInput(
            user.field, f"auth-provider must have the name oidc and a config; for any other, {advice}."
        )
    return user._replace(values=provider["config"])


def _renew(config: KubeconfigEntry, environ: Mapping[str, str], timeout: float) -> dict[str, str]:
    def failed(why: str) -> Failure:
        return Failure(
            Reason.CREDENTIALS_FAILED,
            f"The OIDC token of {config.field} has expired and cannot be renewed. {why}",
        )

    issuer = config.text("idp-issuer-url").rstrip("/")
    if not config.text("refresh-token"):
        raise failed("It has no refresh-token; log in again.")
    if not issuer.startswith("https://") or "@" in issuer:
        raise failed("Its issuer and token endpoint must be plain https URLs.")
    try:
        from kubernetes.client import Configuration
        from kubernetes.config import kube_config
    except ImportError:
        raise library_missing("Renewing an OIDC token", "kubernetes") from None

    values = {name: config.text(name) for name in ("client-id", "client-secret", "refresh-token")}
    values.update({"idp-issuer-url": issuer, "id-token": _EXPIRED_TOKEN})
    document = {
        "clusters": [{"name": "oidc", "cluster": {}}],
        "users": [{"name": "oidc", "user": {"auth-provider": {"name": "oidc", "config": values}}}],
        "contexts": [{"name": "oidc", "context": {"cluster": "oidc", "user": "oidc"}}],
    }
    authority = config.pem("idp-certificate-authority")
    try:
        with _guarded(kube_config, issuer, authority, environ, timeout):
            kube_config.KubeConfigLoader(document, "oidc").load_and_set(Configuration())
    except Exception as error:  # Four libraries raise here, and their messages may quote a token.
        if isinstance(root_cause(error), OSError):
            cause = connection_error(issuer, error, timeout, via_proxy=False).message
            raise failed(cause.replace("ca_cert", "idp-certificate-authority")) from None
        if status := getattr(error, "status_code", None) or getattr(error, "status", None):
            raise failed(f"{issuer} answered {status}; log in again.") from None
    if values["id-token"] == _EXPIRED_TOKEN:
        raise failed(f"{issuer} sent no id_token; check the address, and log in again.")
    return {name: str(values[name]) for name in ("id-token", "refresh-token")}


@contextmanager
def _guarded(
    kube_config: Any, issuer: str, authority: str, environ: Mapping[str, str], timeout: float
) -> Iterator[None]:
    """Makes the package verify the issuer, use the task's proxy, give up in time, and send credentials once.

    It has no options for these, so we wrap the two classes that make its requests, for this call only.
    """

    def proxy_for(url: str) -> str | None:
        return choose_proxy(urlsplit(url), {}, "", environ) or None

    def discovery_client(configuration: Any) -> Any:
        # The package gives the same CA to the request for the token.
        configuration.verify_ssl = True
        configuration.ssl_ca_cert = ca_file.name if authority else ssl.get_default_verify_paths().cafile
        configuration.host = issuer
        configuration.proxy, configuration.no_proxy = proxy_for(issuer), None
        if login := urlsplit(configuration.proxy or "").netloc.rpartition("@")[0]:
            configuration.proxy_headers = {
                "Proxy-Authorization": f"Basic {base64.b64encode(unquote(login).encode()).decode()}"
            }
        client = api_client(configuration=configuration)
        pool = client.rest_client.pool_manager
        send = pool.request
        pool.request = lambda *args, **options: send(
            *args, **{**options, "timeout": timeout, "retries": False}
        )
        return client

    def token_session(client_id: str, auto_refresh_kwargs: Obj, **_unused: Any) -> Any:
        session = oauth_session(client_id)
        # A redirect would carry the refresh token elsewhere.
        session.trust_env, session.max_redirects = False, 0
        secret, refresh = auto_refresh_kwargs["client_secret"], session.refresh_token

        def refresh_token(token_url: str, auth: Any, **options: Any) -> Obj:
            options.update(timeout=timeout, proxies={"https": proxy_for(token_url)})
            if secret:
                # As kubectl does, try basic authentication first, and the form if the issuer rejects that.
                with suppress(kube_config.oauthlib.oauth2.InvalidClientError):
                    return refresh(token_url, auth=tuple(map(quote_plus, auth)), **options)
                options["client_secret"] = secret
            # An `auth` that does nothing keeps the library from adding an Authorization header.
            return refresh(token_url, auth=lambda request: request, client_id=client_id, **options)

        session.refresh_token = refresh_token
        return session

    with _PACKAGE_LOCK, tempfile.NamedTemporaryFile("w", encoding="ascii", errors="ignore") as ca_file:
        ca_file.write(authority)
        ca_file.flush()
        api_client, oauth_session = kube_config.ApiClient, kube_config.OAuth2Session
        kube_config.ApiClient, kube_config.OAuth2Session = discovery_client, token_session
        try:
            yield
        finally:
            kube_config.ApiClient, kube_config.OAuth2Session = api_client, oauth_session


@contextmanager
def _locked(folder: str) -> Iterator[None]:
    """Locks the folder, because saving replaces the file, and a lock on the old file would stop nobody."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # NFS locks only what is open for writing.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _save(user: KubeconfigEntry, path: str, documents: list[Obj]) -> None:
    try:
        with open(path, "r+b"), tempfile.TemporaryDirectory(dir=os.path.dirname(path)) as scratch:
            draft, owner = shutil.copy(path, scratch), os.stat(path)
            with open(draft, "w", encoding="utf-8") as file:
                file.write(dump_documents(documents))
            with suppress(PermissionError):  # Under become, the file must stay its owner's.
                os.chown(draft, owner.st_uid, owner.st_gid)
            os.replace(draft, path)
    except OSError as error:
        raise Failure(
            Reason.CREDENTIALS_FAILED, f"The renewed token of {user.field} cannot be saved: {error.strerror}."
        ) from None
