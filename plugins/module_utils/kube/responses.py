"""Puts what went wrong with a request into one plain sentence."""

from __future__ import annotations

import json
import re
import socket
import ssl
from collections.abc import Iterable

from .confidential import safe_refusal, safe_warning, webhook_denied
from .errors import NAMESPACE_MISSING, NAMESPACE_TERMINATING, ApiError

_MAX_QUOTED = 2000
_RBAC_DENIAL = re.compile(
    r'(?:[-\w.]+(?: "[^"]*")? is forbidden: )?(User "[^"]*" cannot \w+ resource "[^"]*" in API group "[^"]*"'
    r'(?: in the namespace "[^"]*"| at the cluster scope))'
)
# A webhook may put any text into the reason, so only the API server's own are passed on.
_SERVER_REASONS = ("BadRequest", "Expired", "Gone", "Invalid", "MethodNotAllowed", "NotFound", "RequestEntityTooLarge")
_WARNING = re.compile(r'299 \S+ "((?:[^"\\]|\\.)*)"')
# A shorter credential turns up inside ordinary words, so it counts as quoted only where it stands alone.
_DISTINCTIVE_LENGTH = 8


def warning_texts(headers: Iterable[str], *, secret: bool, credentials: Iterable[str]) -> list[str]:
    """The texts of Warning headers, as far as they are safe to print."""
    quoted = [text for header in headers for text in _WARNING.findall(header.encode("latin-1").decode(errors="replace"))]
    texts = [re.sub(r"\\(.)", r"\1", text)[:_MAX_QUOTED] for text in quoted]
    return [safe_warning(text) if secret or _quotes_any(text, credentials) else text for text in texts]


def _quotes_any(text: str, credentials: Iterable[str]) -> bool:
    return any(
        credential in text and (len(credential) >= _DISTINCTIVE_LENGTH or credential in text.replace('"', " ").split())
        for credential in filter(None, credentials)
    )


def refusal(server: str, status: int, body: bytes, *, secret: bool = False, credentials: Iterable[str] = ()) -> ApiError:
    """The error for an answer outside 2xx. Only a Kubernetes Status is quoted; another body could hold anything.

    The Status's free text is withheld if the request carried `secret` data, or if it quotes one of our `credentials`.
    """
    try:
        answer = json.loads(body)
    except ValueError:
        answer = None
    if not isinstance(answer, dict) or answer.get("kind") != "Status":
        answer = {}
    details = answer.get("details") or {}
    words = str(answer.get("message") or "").strip()
    denial = _RBAC_DENIAL.match(words) if status == 403 else None
    # A webhook chooses its own status, and its 404 must not be taken to mean that the object is gone.
    from_webhook = webhook_denied(words) and status in (401, 404, 409)
    if words and (secret or _quotes_any(words, credentials)):
        words = denial[1] if denial else safe_refusal(status, words, details.get("causes") or [])

    if from_webhook:
        return ApiError("Refused", words, 400)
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
        error = ApiError("Forbidden", f"Forbidden: {words.split(' is forbidden: ', 1)[-1].rstrip('.')}.", status)
        error.rbac_denied = denial is not None
        return error
    if status == 404 and details.get("kind") == "namespaces":
        return ApiError(*NAMESPACE_MISSING, status)
    if status == 409:
        # "Conflict" is taken: in our results it means that someone else owns the object.
        return ApiError("AlreadyExists" if answer.get("reason") == "AlreadyExists" else "Contended", words, status)
    return ApiError(answer["reason"] if answer.get("reason") in _SERVER_REASONS else "Refused", words, status)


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
