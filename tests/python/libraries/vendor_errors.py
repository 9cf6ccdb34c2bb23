import asyncio
from types import SimpleNamespace

from harness import failure_of, flow


class VendorError(Exception):
    @property
    def headers(self):
        if "raises" in vars(self):
            raise RuntimeError
        return vars(self).get("headers")


def error_with(fields):
    error = ConnectionResetError() if "reset" in fields else VendorError("no")
    vars(error).update(fields)
    if "reply" in fields:
        error.response = SimpleNamespace(**fields["reply"])
    if "cause" in fields:
        error.__cause__ = error_with(fields["cause"])
    return ExceptionGroup("group", [error]) if "grouped" in fields else error


@flow
async def vendor_errors(ctx, errors):
    def fail(fields):
        raise error_with(fields)

    return await asyncio.gather(*(failure_of(ctx, fail, fields) for fields in errors))
