import sys

import harness
import libraries  # noqa: F401  # The test writes this module, which imports the cases.

from stepwell import handler


@harness.flow
async def mishaps(ctx, _):
    return sys.modules["stepwell._libraries.rehearsal"].mishaps


@handler
async def main(ctx, given):
    name, argument = given
    return await harness.flows[name](ctx, argument)
