"""Turns the framework's errors into failures, which its own hooks and `except` clauses still recognise."""

import re
from typing import Any

from pydantic_ai import exceptions
from pydantic_ai.durable_exec import is_non_retryable
from pydantic_ai.exceptions import (
    FallbackExceptionGroup,
    ModelAPIError,
    ModelHTTPError,
    ModelQuotaExceededError,
    ModelRequestRejectedError,
    UnexpectedModelBehavior,
)

from .._errors import describe, known_failure
from .._failure import Failure


def step_failure(error: Exception) -> Failure | None:
    """How a body's error fails its attempt, or `None` if the SDK's own rule will do."""
    if isinstance(error, FallbackExceptionGroup):
        failures = [step_failure(inner) or _like_any_error(inner) for inner in error.exceptions]
        # The next attempt tries every model again, so it is worth making if any of them may recover.
        return next((failure for failure in failures if failure.retryable), failures[0])
    if isinstance(error, ModelAPIError):
        return _model_failure(error)
    if is_non_retryable(error):
        return known_failure(error) or Failure(_code_of(error), str(error))
    return None


def _like_any_error(error: Exception) -> Failure:
    return known_failure(error) or Failure("error", describe(error), retryable=True)


def _model_failure(error: ModelAPIError) -> Failure:
    known = known_failure(error) or _without_status(error)
    category = next(kind.__name__ for kind in type(error).__mro__ if _category(kind.__name__) is kind)
    retry_after = known.retry_after if error.retry_after is None else error.retry_after
    return Failure(
        known.code,
        known.message,
        retryable=known.retryable,
        retry_after=retry_after if known.retryable else None,
        details=(known.details if isinstance(known.details, dict) else {}) | {"category": category},
    )


def _without_status(error: ModelAPIError) -> Failure:
    """The framework gives most errors within a stream a status, but not this one of OpenAI's."""
    if error.provider_error_type == "invalid_request_error":
        return _like_any_error(ModelHTTPError(400, error.model_name, error.body or error.message))
    code = "invalid-reply" if isinstance(error, UnexpectedModelBehavior) else "error"
    is_final = isinstance(error, ModelRequestRejectedError | ModelQuotaExceededError)
    return Failure(code, describe(error), retryable=not is_final)


def cut_off() -> Failure:
    message = "the model's stream ended without a finish reason, so its reply is incomplete"
    return Failure("invalid-reply", message, retryable=True, details={"category": "ModelConnectionError"})


def as_model_error(failure: Failure, model_name: str) -> Failure:
    """Makes the failure of a model's step a `ModelAPIError` too, if the model is the cause.

    A cancel or an interrupt stays a plain failure, so `ModelFallback` does not take it for an outage.
    """
    details = failure.details if isinstance(failure.details, dict) else {}
    category = _category("ModelTimeoutError" if failure.code == "timeout" else details.get("category"))
    if category is None:
        return failure
    status = details.get("status")
    model = ModelHTTPError(status, model_name) if status else ModelAPIError(model_name, failure.message)
    model.provider_error_code = details.get("code")
    kind = _joined(Failure, ModelHTTPError, category) if status else _joined(Failure, category)
    error: Failure = kind.__new__(kind, *failure.args)
    vars(error).update(vars(model) | vars(failure))
    return error


def make_failure(error: Exception) -> None:
    """Makes an error of the agent's loop a failure too, where it would otherwise block the run as a bug does.

    It changes the error in place, which keeps what the framework has attached to it.
    """
    if not isinstance(error, Failure):
        vars(error).update(vars(Failure(_code_of(error), str(error))) | vars(error))
        error.__class__ = _joined(type(error), Failure)


def _category(name: Any) -> type[ModelAPIError] | None:
    kind = getattr(exceptions, name, None) if isinstance(name, str) and name.startswith("Model") else None
    return kind if isinstance(kind, type) and issubclass(kind, ModelAPIError) and kind is not ModelHTTPError else None


def _joined(*kinds: type[Exception]) -> Any:
    name = next(kind.__name__ for kind in reversed(kinds) if kind is not Failure)
    return type(name, kinds, {"__module__": __package__})


def _code_of(error: Exception) -> str:
    """`UsageLimitExceeded` gives `usage-limit-exceeded`."""
    return re.sub("(?<=[a-z])(?=[A-Z])", "-", type(error).__name__).lower()
