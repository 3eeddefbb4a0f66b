"""Puts what went wrong with a request into one plain sentence."""

from __future__ import annotations

import json
import socket
import ssl

from .errors import NAMESPACE_MISSING, NAMESPACE_TERMINATING, ApiError

_MAX_QUOTED = 2000


def refusal(server: str, status: int, body: bytes) -> ApiError:
    """The error for an answer outside 2xx. Only a Kubernetes Status is quoted; another body could hold anything."""
    try:
        answer = json.loads(body)
    except ValueError:
        answer = None
    if not isinstance(answer, dict) or answer.get("kind") != "Status":
        answer = {}
    details = answer.get("details") or {}
    words = str(answer.get("message") or "").strip()

    if status == 401:
        return ApiError("Unauthorized", f"{server} does not accept these credentials (401); they may have expired.", status)
    if status == 404 and not details.get("name"):
        return ApiError("ApiMissing", f"{server} does not serve this API (404); check the address and the CRDs.", status)
    if any(cause.get("reason") == "NamespaceTerminating" for cause in details.get("causes") or []):
        return ApiError(*NAMESPACE_TERMINATING, status)
    if status == 429 or status >= 500:
        cause = f": {words}" if words else "."
        return ApiError("ServerError", f"{server} kept answering {status}{cause}", status)
    if not words:
        reason = "Forbidden" if status == 403 else "UnexpectedAnswer"
        return ApiError(reason, f"{server} answered {status}, and not as a Kubernetes API server does.", status)
    if status == 403:
        return ApiError("Forbidden", f"Forbidden: {words.split(' is forbidden: ', 1)[-1].rstrip('.')}.", status)
    if status == 404 and details.get("kind") == "namespaces":
        return ApiError(*NAMESPACE_MISSING, status)
    if status == 409:
        # "Conflict" is taken: in our results it means that someone else owns the object.
        return ApiError("AlreadyExists" if answer.get("reason") == "AlreadyExists" else "Contended", words, status)
    return ApiError(str(answer.get("reason") or "Refused"), words, status)


def no_answer(server: str, error: Exception, timeout: float, *, via_proxy: bool) -> ApiError:
    cause = next((inner for inner in error.args if isinstance(inner, Exception)), error)  # urllib wraps its errors.
    route = " through the proxy" if via_proxy else ""
    if isinstance(cause, ssl.SSLCertVerificationError):
        why = cause.verify_message.rstrip(".")
        whose = f"{server}, or of its proxy," if via_proxy else server
        return ApiError("TLSError", f"The certificate of {whose} is not trusted ({why}); check ca_cert and the address.")
    if isinstance(cause, ssl.SSLError) and not isinstance(cause, (ssl.SSLEOFError, ssl.SSLZeroReturnError)):
        return ApiError("TLSError", f"TLS with {server}{route} failed ({cause.reason}); check the scheme and certificates.")
    if isinstance(cause, socket.timeout):
        return ApiError("Unreachable", f"{server} gave no answer{route} in {timeout:g} s.")
    why = (cause.strerror or str(cause)) if isinstance(cause, OSError) else "the connection broke"
    return ApiError("Unreachable", f"Cannot reach {server}{route}: {why[:_MAX_QUOTED]}.")
