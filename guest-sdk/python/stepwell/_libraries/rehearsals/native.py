"""Each native module draws its hash seeds on first use.

If a run drew them, handler code's random numbers would depend on whether a body had come first.
"""

import sys


async def _pydantic_core() -> None:
    core = sys.modules["pydantic_core"]
    core.SchemaValidator(core.core_schema.str_schema(pattern="a+")).validate_json('"aa"')
    core.from_json(b'{"key": "text"}')


async def _jiter() -> None:
    sys.modules["jiter"].from_json(b'{"key": "text"}', catch_duplicate_keys=True)


SCENES = {"pydantic_core": [_pydantic_core], "jiter": [_jiter]}
