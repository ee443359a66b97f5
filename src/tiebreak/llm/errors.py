"""The ways a model call fails, sorted by what the caller should do next. Light: imports no HTTP client."""

import math
import re
import time
from collections.abc import Iterator, Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from tiebreak.errors import TiebreakError


class ModelError(TiebreakError):
    def __init__(self, message: str, status: int | None = None, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after
        """Seconds that the provider asked us to wait."""


class RateLimited(ModelError):
    """Too many calls, or the provider is overloaded: wait, and lower the concurrency."""


class ModelUnavailable(ModelError):
    """The endpoint failed or could not be reached: worth trying again."""


class ModelTimedOut(ModelUnavailable):
    """The endpoint took the request and did not answer in time."""


class ModelRejected(ModelError):
    """This request is bad, for example too long. Others may succeed; this one never will."""


class ModelMisconfigured(ModelError):
    """The key, the model's name, a parameter or the account is at fault: every call will fail, so stop."""


# Providers report an empty account with status 429, where waiting would never help.
_OUT_OF_MONEY = ("insufficient_quota", "billing_", "spend_limit", "credit_balance")
_BAD_SETTING = {"unsupported_parameter", "unsupported_value", "unknown_parameter", "model_not_found"}
# Anthropic gives these no code of their own.
_EVERY_CALL_FAILS = ("is deprecated for this model", "credit balance is too low")
_BUSY = {"rate_limit_error", "rate_limit_exceeded", "overloaded_error"}
_THROTTLED_NAMES = ("RateLimit", "Throttl", "TooManyRequests", "ResourceExhausted")
_UNREACHABLE_NAMES = ("ConnectionError", "ConnectTimeout", "NetworkError", "RemoteProtocolError", "ClientConnector")
_MODEL_CLIENTS = {"openai", "anthropic", "litellm"}


def error_from_reply(message: str, status: int, headers: Any = None, body: Any = None) -> ModelError:
    """Return the error for a failed HTTP reply, given its decoded body."""
    codes = _codes(body)
    kind: type[ModelError]
    is_out_of_money = any(sign in code for code in codes for sign in _OUT_OF_MONEY)
    says_so = status == 400 and any(sign in str(body) for sign in _EVERY_CALL_FAILS)
    if codes & _BAD_SETTING or is_out_of_money or says_so:
        kind = ModelMisconfigured
    elif status in (429, 529) or codes & _BUSY:
        kind = RateLimited
    elif status in (408, 409) or status >= 500:
        kind = ModelUnavailable
    elif status in (401, 402, 403, 404, 405, 407) or status < 400:
        kind = ModelMisconfigured
    else:
        kind = ModelRejected
    return kind(message, status, _retry_after(headers))


def classify(exception: BaseException) -> ModelError | None:
    """Recognise a rate limit, timeout or outage behind any exception, or return None for an ordinary failure.

    The exception's own text is left out of the message, as it may hold a URL with a key in it.
    """
    for error in _chain(exception):
        if isinstance(error, ModelError):
            return error
        if variable := _missing_key(error):
            return ModelMisconfigured(f"{variable} is not set.")
        name, classes = type(error).__name__, " ".join(kind.__name__ for kind in type(error).__mro__)
        status, headers, code = _reply_behind(error)
        if status is not None and not any(sign in code for sign in _THROTTLED_NAMES):
            found = error_from_reply(f"{name} (status {status})", status, headers, getattr(error, "body", None))
            if isinstance(found, RateLimited | ModelUnavailable) and status != 409:
                return ModelTimedOut(str(found), status) if status == 408 else found
            # A 404 from the application's own database is its result, not a reason to stop the run.
            if isinstance(found, ModelMisconfigured) and type(error).__module__.partition(".")[0] in _MODEL_CLIENTS:
                return found
        elif any(sign in classes + code for sign in _THROTTLED_NAMES):
            return RateLimited(name, status, _retry_after(headers))
        elif "Timeout" in classes and "ConnectTimeout" not in classes:
            return ModelTimedOut(name)
        elif any(sign in classes for sign in _UNREACHABLE_NAMES):
            return ModelUnavailable(name)
    return None


def names_a_rate_limit(recorded: str) -> bool:
    """Say whether an error that was stored as text, starting with its class, is a rate limit."""
    return any(sign in re.split(r"[^\w.]", recorded, maxsplit=1)[0] for sign in _THROTTLED_NAMES)


def _missing_key(error: BaseException) -> str | None:
    """Return the variable that a provider's client, or `os.environ`, found unset."""
    if isinstance(error, TypeError) and "Could not resolve authentication method" in str(error):
        return "ANTHROPIC_API_KEY"
    named = type(error).__name__ in ("OpenAIError", "KeyError") and re.search(r"\b[A-Z_]+_API_KEY\b", str(error))
    return named[0] if named else None


def _chain(exception: BaseException) -> Iterator[BaseException]:
    waiting: list[Any] = [exception]
    seen: set[int] = set()
    while waiting:
        error = waiting.pop()
        if isinstance(error, BaseException) and id(error) not in seen:
            seen.add(id(error))
            yield error
            waiting += error.exceptions if isinstance(error, BaseExceptionGroup) else []
            waiting += [getattr(error, "reason", None), error.__cause__]  # urllib wraps its cause as `reason`


def _reply_behind(error: BaseException) -> tuple[int | None, Any, str]:
    """Return the HTTP status, headers and AWS error code that client libraries attach to their exceptions."""
    response = getattr(error, "response", None)
    if isinstance(response, Mapping):  # botocore
        metadata, code = response.get("ResponseMetadata", {}), response.get("Error", {}).get("Code")
        return metadata.get("HTTPStatusCode"), metadata.get("HTTPHeaders"), str(code)
    statuses = [getattr(owner, name, None) for owner in (error, response) for name in ("status_code", "code", "status")]
    status = next((int(value) for value in statuses if isinstance(value, int) and 400 <= value < 600), None)
    return status, getattr(response, "headers", None) or getattr(error, "headers", None), ""


def _codes(body: Any) -> set[str]:
    if not isinstance(body, Mapping):
        return set()
    own = {body[key] for key in ("type", "code", "error_code") if isinstance(body.get(key), str)}
    return own | _codes(body.get("error")) | _codes(body.get("details"))


def _retry_after(headers: Any) -> float | None:
    values = {str(name).lower(): str(value) for name, value in headers.items()} if hasattr(headers, "items") else {}
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        try:
            seconds = float(values.get(name, "")) / per_second
        except ValueError:
            date = parsedate_tz(values.get(name, ""))
            seconds = mktime_tz(date) - time.time() if date else math.nan
        if math.isfinite(seconds):
            return max(seconds, 0.0)
    return None
