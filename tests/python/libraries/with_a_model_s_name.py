"""Nothing here imports the vendor's SDK."""

import os

from harness import KEY, SECRET, api, case, equal
from pydantic_ai import Agent


@case
async def the_environment_gives_the_key():
    os.environ.update(OPENAI_API_KEY=KEY, OPENAI_BASE_URL=api("/openai"))
    equal((await Agent("openai:gpt-4o").run("Oslo")).output, f"Bearer {SECRET} said Oslo")
