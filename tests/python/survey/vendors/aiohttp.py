import aiohttp
from address import API


async def refused_request():
    async with aiohttp.ClientSession() as session, session.get(API) as reply:
        return reply.status
