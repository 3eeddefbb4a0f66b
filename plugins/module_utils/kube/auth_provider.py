"""Tokens of a kubeconfig's `auth-provider` (OIDC, GCP), which the kubernetes package knows how to renew."""

from __future__ import annotations

import socket
import tempfile

from .errors import Failure
from .kubeconfig import Stanza


def provider_token(user: Stanza, timeout: float, persist: bool) -> str:
    try:
        from kubernetes.client import Configuration
        from kubernetes.config import kube_config
    except ImportError:
        raise Failure(
            "LibraryMissing", f"{user.field} has an auth-provider, which needs the Python package kubernetes."
        ) from None

    provider = user.values["auth-provider"]
    before = repr(provider)
    only_this_user = {
        "current-context": "only",
        "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
        "clusters": [{"name": "only", "cluster": {"server": "http://unused"}}],
        "users": [{"name": "only", "user": {"auth-provider": provider}}],
    }
    configuration = Configuration()
    # The package sets no timeout of its own on a renewal.
    default_timeout = socket.getdefaulttimeout()
    socket.setdefaulttimeout(timeout)
    try:
        with tempfile.TemporaryDirectory() as scratch:
            kube_config.KubeConfigLoader(only_this_user, temp_file_path=scratch).load_and_set(configuration)
        token: str = next(iter(configuration.api_key.values()))
    except Exception:  # It raises many types, and their text may quote the provider's secrets.
        raise Failure("CredentialsFailed", f"The auth-provider of {user.field} gave no token; log in again.") from None
    finally:
        socket.setdefaulttimeout(default_timeout)
    if persist and user.path and repr(provider) != before:
        merger = kube_config.KubeConfigMerger(user.path)
        for entry in merger.config_files[user.path]["users"]:
            if repr(entry["user"].get("auth-provider")) == before:
                entry["user"]["auth-provider"] = provider
        merger.save_changes()
    return token
