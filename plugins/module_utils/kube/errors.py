"""The errors that users see. Each carries a reason from a closed list and a sentence that is safe to print."""

from __future__ import annotations

# Check mode predicts these refusals, and must use the words that the real run would.
NAMESPACE_MISSING = ("NamespaceMissing", "The namespace does not exist; create it or correct the name.")
NAMESPACE_TERMINATING = ("NamespaceTerminating", "The namespace is being deleted.")


class Failure(Exception):
    """Something expected went wrong. It ends up in a result, never in a traceback."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message
        # True once a write went out and no clear answer came back, so the cluster may have changed.
        self.maybe_applied = False


class InvalidInput(Failure):
    """An option or a file is wrong. Raised before anything is written."""

    def __init__(self, field: str, cause: str) -> None:
        super().__init__("InvalidInput", f"{field}: {cause}")
        self.field = field
        self.cause = cause


class ApiError(Failure):
    """A request failed. `status` is the HTTP status, or 0 when no answer came."""

    def __init__(self, reason: str, message: str, status: int = 0) -> None:
        super().__init__(reason, message)
        self.status = status
        self.rbac_denied = False  # A 403 for a missing right, and not from a quota or an admission policy.
        self.retry_after = 0  # Seconds, if the server asked for a pause.
