"""Reads a platform's answer, as long as it is no larger than any file that the bot takes."""

import aiohttp

MAX_BYTES, SECONDS = 21 * 2**20, 120


async def body_of(response: aiohttp.ClientResponse) -> bytes:
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > MAX_BYTES:
            raise aiohttp.ClientPayloadError("It is too large.")
    return bytes(body)
