"""Offers an app's operations to the harness, as `POST /OPERATION` with a list of arguments."""

import asyncio

from aiohttp import web


async def serve(port, *operations):
    async def ready():
        return True

    by_name = {operation.__name__: operation for operation in (ready, *operations)}

    async def handle(request):
        return web.json_response(await by_name[request.path[1:]](*await request.json()))

    runner = web.ServerRunner(web.Server(handle, access_log=None))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    await asyncio.Event().wait()
