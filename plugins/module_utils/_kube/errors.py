"""The errors that users see, and how a failed request becomes one. Each has a reason and a safe sentence."""

from __future__ import annotations

import re
import socket
import ssl
import sys
from collections.abc import Iterable

from .reasons import Reason
from .redaction import safe_error, safe_warning, webhook_denied
from .resources import json_object

# Check mode predicts these errors, and must use the words that the real run would.
NAMESPACE_MISSING = (Reason.NAMESPACE_MISSING, "The namespace does not exist; create it or correct the name.")
NAMESPACE_TERMINATING = (Reason.NAMESPACE_TERMINATING, "The namespace is being deleted.")

_MAX_QUOTED = 2000
_RBAC_DENIAL = re.compile(
    r'(?:[-\w.]+(?: "[^"]*")? is forbidden: )?(User "[^"]*" cannot \w+ resource "[^"]*" in API group "[^"]*"'
    r'(?: in the namespace "[^"]*"| at the cluster scope))'
)
# A webhook may put any text into the reason, so only the API server's own are passed on.
_SERVER_REASONS = (
    Reason.BAD_REQUEST,
    Reason.EXPIRED,
    Reason.GONE,
    Reason.INVALID,
    Reason.METHOD_NOT_ALLOWED,
    Reason.NOT_FOUND,
    Reason.REQUEST_ENTITY_TOO_LARGE,
)
_WARNING = re.compile(r'299 \S+ "((?:[^"\\]|\\.)*)"')
# A credential shorter than this may be part of an ordinary word, so we look for it only as a whole word.
_DISTINCTIVE_LENGTH = 8


class Failure(Exception):
    """An error that we expect, such as a missing right. It ends up in a result, never in a traceback."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message
        # True once a write went out and no clear response came back, so the cluster may have changed.
        self.maybe_applied = False


class InvalidInput(Failure):
    """An option or a file is wrong. Raised before anything is written."""

    def __init__(self, field: str, cause: str) -> None:
        super().__init__(Reason.INVALID_INPUT, f"{field}: {cause}")
        self.field = field
        self.cause = cause


class ApiError(Failure):
    """A request failed. `status` is the HTTP status, or 0 when no response came."""

    def __init__(self, reason: Reason, message: str, status: int = 0) -> None:
        super().__init__(reason, message)
        self.status = status
        self.rbac_denied = False  # A 403 for a missing right, and not from a quota or an admission policy.
        self.retry_after = 0  # Seconds, if the server asked for a pause.
        self.cause: BaseException | None = None  # With status 0, the error of the socket or of TLS.


def library_missing(feature: str, package: str) -> Failure:
    """Begins as Ansible's own message does, which is what users search for."""
    python = f"{socket.gethostname()}'s Python {sys.executable}"
    cause = f"Failed to import the required Python library ({package}) on {python}."
    advice = f"{feature} needs the Python package {package}; install it there."
    return Failure(Reason.LIBRARY_MISSING, f"{cause} {advice}")


def warning_texts(headers: Iterable[str], *, secret: bool, credentials: Iterable[str]) -> list[str]:
    """The texts of Warning headers, as far as they are safe to print."""
    quoted = [
        text
        for header in headers
        for text in _WARNING.findall(header.encode("latin-1").decode(errors="replace"))
    ]
    texts = [re.sub(r"\\(.)", r"\1", text)[:_MAX_QUOTED] for text in quoted]
    return [safe_warning(text) if secret or _quotes_any(text, credentials) else text for text in texts]


def _quotes_any(text: str, credentials: Iterable[str]) -> bool:
    return any(
        credential in text
        and (len(credential) >= _DISTINCTIVE_LENGTH or credential in text.replace('"', " ").split())
        for credential in filter(None, credentials)
    )


def status_error(
    server: str, status: int, body: bytes, *, secret: bool = False, credentials: Iterable[str] = ()
) -> ApiError:
    """The error for a response outside 2xx. Only a Status is quoted, as other bodies may hold anything.

    Its free text is withheld if the request carried `secret` data, or if it quotes one of our `credentials`.
    """
    parsed = json_object(body) or {}
    if parsed.get("kind") != "Status":
        parsed = {}
    details = parsed.get("details") or {}
    message = str(parsed.get("message") or "").strip()
    denial = _RBAC_DENIAL.match(message) if status == 403 else None
    # A webhook chooses its own status, and its 404 must not be taken to mean that the object is gone.
    from_webhook = webhook_denied(message) and status in (401, 404, 409)
    if message and (secret or _quotes_any(message, credentials)):
        message = denial[1] if denial else safe_error(status, message, details.get("causes") or [])

    if from_webhook:
        return ApiError(Reason.REFUSED, message, 400)
    if status == 401:
        return ApiError(
            Reason.UNAUTHORIZED,
            f"{server} does not accept these credentials (401); they may have expired.",
            status,
        )
    if status == 404 and not details.get("name"):
        return ApiError(
            Reason.API_MISSING,
            f"{server} does not serve this API (404); check the address and the CRDs.",
            status,
        )
    if any(cause.get("reason") == "NamespaceTerminating" for cause in details.get("causes") or []):
        return ApiError(*NAMESPACE_TERMINATING, status)
    if status == 429 or status >= 500:
        cause = f": {message}" if message else "."
        return ApiError(Reason.SERVER_ERROR, f"{server} kept answering {status}{cause}", status)
    if not message:
        reason = Reason.FORBIDDEN if status == 403 else Reason.UNEXPECTED_ANSWER
        return ApiError(
            reason, f"{server} answered {status}, and not as a Kubernetes API server does.", status
        )
    if status == 403:
        error = ApiError(
            Reason.FORBIDDEN, f"Forbidden: {message.split(' is forbidden: ', 1)[-1].rstrip('.')}.", status
        )
        error.rbac_denied = denial is not None
        return error
    if status == 404 and details.get("kind") == "namespaces":
        return ApiError(*NAMESPACE_MISSING, status)
    if status == 409:
        # Not Reason.CONFLICT, which in our results means that someone else owns the object.
        return ApiError(
            Reason.ALREADY_EXISTS if parsed.get("reason") == "AlreadyExists" else Reason.CONTENDED,
            message,
            status,
        )
    return ApiError(
        Reason(parsed["reason"]) if parsed.get("reason") in _SERVER_REASONS else Reason.REFUSED,
        message,
        status,
    )


def connection_error(server: str, error: BaseException, timeout: float, *, via_proxy: bool) -> ApiError:
    """The error for a request that got no whole response."""
    cause = root_cause(error)
    failure = _describe(server, cause, timeout, via_proxy)
    failure.cause = cause
    return failure


def root_cause(error: BaseException) -> BaseException:
    """The error of the socket or of TLS, from inside the layers that libraries wrap around it."""
    while type(error).__module__.startswith(("urllib3", "requests", "socks", "kubernetes")):
        inside = (*error.args, getattr(error, "reason", None), error.__cause__, error.__context__)
        inner = next((each for each in inside if isinstance(each, Exception)), None)
        if inner is None or type(error).__name__ == "CertificateError":
            return socket.timeout() if type(error).__name__.endswith("TimeoutError") else error
        error = inner
    return error


def _describe(server: str, cause: BaseException, timeout: float, via_proxy: bool) -> ApiError:
    route = " through the proxy" if via_proxy else ""
    # urllib3 1.26 checks the name in a certificate itself, and has an error class of its own for that.
    if isinstance(cause, ssl.SSLCertVerificationError) or type(cause).__name__ == "CertificateError":
        why = getattr(cause, "verify_message", str(cause)).rstrip(".")
        whose = f"{server}, or of its proxy," if via_proxy else server
        return ApiError(
            Reason.TLS_ERROR,
            f"The certificate of {whose} is not trusted ({why}); check ca_cert and the address.",
        )
    if isinstance(cause, ssl.SSLError) and not isinstance(cause, (ssl.SSLEOFError, ssl.SSLZeroReturnError)):
        return ApiError(
            Reason.TLS_ERROR,
            f"TLS with {server}{route} failed ({cause.reason}); check the scheme and certificates.",
        )
    if isinstance(cause, socket.timeout):
        return ApiError(Reason.UNREACHABLE, f"{server} gave no answer{route} in {timeout:g} s.")
    # Only the status is quoted, because the rest is the proxy's own text.
    if tunnel := re.match(r"Tunnel connection failed: (\d+)", str(cause)):
        cause = OSError(f"it answered {tunnel[1]} when asked for a tunnel")
    why = (cause.strerror or str(cause)) if isinstance(cause, OSError) else "the connection broke"
    return ApiError(Reason.UNREACHABLE, f"Cannot reach {server}{route}: {why[:_MAX_QUOTED]}.")
