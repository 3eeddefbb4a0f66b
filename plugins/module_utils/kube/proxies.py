"""Chooses the proxy, if any, for a server."""

from __future__ import annotations

import ipaddress
from collections.abc import Mapping
from typing import Any
from urllib.parse import SplitResult


def choose_proxy(server: SplitResult, settings: Mapping[str, Any], kubeconfig_proxy: str, environ: Mapping[str, str]) -> str:
    def variable(name: str) -> str:
        return environ.get(name.upper()) or environ.get(name) or ""

    if kubeconfig_proxy and "proxy" not in settings:
        proxy, exceptions = kubeconfig_proxy, settings.get("no_proxy", "")
    else:
        proxy, exceptions = settings.get("proxy", ""), settings.get("no_proxy") or variable("no_proxy")
    if not proxy:
        # As for kubectl, the machine's proxy is never used for loopback, where the Ansible Operator listens.
        proxy = variable(f"{server.scheme}_proxy")
        exceptions += ",localhost,127.0.0.0/8,::1"
    if not proxy or any(_covers(entry, server) for entry in exceptions.lower().replace(",", " ").split()):
        return ""
    proxy = proxy.strip()
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(entry: str, server: SplitResult) -> bool:
    host = server.hostname or ""
    entry = entry.removesuffix(f":{server.port or (443 if server.scheme == 'https' else 80)}")
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        domain = entry.lstrip("*").lstrip(".")
        return entry == "*" or host == domain or host.endswith(f".{domain}")
