import importlib
import sys


async def _tasks() -> None:
    anyio = sys.modules["anyio"]
    with anyio.fail_after(1):
        async with anyio.create_task_group() as tasks, anyio.Lock():
            tasks.start_soon(importlib.import_module("anyio.to_thread").run_sync, int)


SCENES = {"anyio": [_tasks]}
