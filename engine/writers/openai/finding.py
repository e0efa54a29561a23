"""Looks for a model on this machine's own servers, at the ports that they use unless told otherwise."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from engine.errors import ServerError
from engine.settings import EngineSettings
from engine.writers.openai.server import Server

# Ollama, llama.cpp, KoboldCpp and LM Studio.
USUAL_URLS = tuple(f"http://127.0.0.1:{port}/v1" for port in (11434, 8080, 5001, 1234))


@dataclass(frozen=True)
class Found:
    server: str
    url: str
    model: str


async def find_models() -> list[Found]:
    return [one for found in await asyncio.gather(*map(_models_if_any, USUAL_URLS)) for one in found]


async def models_at(settings: EngineSettings) -> list[Found]:
    await (server := Server(settings)).identify()
    return [Found(server.dialect.name, settings.url, name) for name in server.model_names if "embed" not in name]


async def _models_if_any(url: str) -> list[Found]:
    with suppress(ServerError):
        return await models_at(EngineSettings(kind="openai", url=url))
    return []
