"""The input and the output of a webhook handler."""

import binascii
import json
from dataclasses import dataclass, field
from typing import Any, NotRequired, TypedDict, TypeVar

from ._failure import Failure
from ._json import Unfit, convert

T = TypeVar("T")

_ANY: Any = Any


@dataclass(frozen=True, kw_only=True)
class WebhookRequest:
    """The input of a webhook handler. The payload of a hook's event fits it too."""

    method: str = "POST"
    headers: dict[str, str] = field(default_factory=dict)
    """The names are in lower case, and repeated values are joined by `, `."""
    query: dict[str, str] = field(default_factory=dict)
    body: str | None = None
    """`None` if the body is not UTF-8."""
    body_base64: str | None = None
    """The body, if it is not UTF-8."""

    @property
    def body_bytes(self) -> bytes:
        """The body's exact bytes, which are what a signature covers."""
        return (self.body or "").encode() if self.body_base64 is None else binascii.a2b_base64(self.body_base64)

    def json(self, shape: type[T] = _ANY) -> T:
        """Parses the body. One that is not JSON, or is no `shape`, raises the failure `invalid-payload`."""
        try:
            value: T = convert(json.loads(self.body_bytes), shape, "the body")
        except (ValueError, RecursionError, Unfit) as error:
            raise Failure("invalid-payload", f"the request's body does not fit the handler's type: {error}") from None
        return value


class WebhookReply(TypedDict):
    """The output of a webhook handler."""

    status: int
    headers: NotRequired[dict[str, str]]
    """The host drops those that could harm the origin, such as `set-cookie`."""
    body: NotRequired[Any]
    """A string or bytes are sent as they are, and any other value as `application/json`."""
    body_base64: NotRequired[str]
    """A body of any bytes, in place of `body`."""


def with_bytes_as_base64(reply: Any) -> Any:
    """Moves a body of bytes to `body_base64`. As JSON it would be a string, which the host would send as that text."""
    if not (isinstance(reply, dict) and isinstance(reply.get("body"), bytes | bytearray)) or "body_base64" in reply:
        return reply
    return {**reply, "body": None, "body_base64": binascii.b2a_base64(reply["body"], newline=False).decode()}
