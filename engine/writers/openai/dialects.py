"""What each kind of server takes beyond the common protocol, and how it tells its window."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

Get = Callable[[str], Awaitable[dict[str, Any]]]  # a path on the server, to its JSON or to nothing

OLLAMA_LEAST_WINDOW = 2048  # of releases that do not tell theirs
_IN_THE_TEMPLATE = ({"chat_template_kwargs": {"enable_thinking": False}},)
_LEAST_EFFORT = tuple({"reasoning_effort": effort} for effort in ("none", "minimal", "low"))


async def _unknown(get: Get, model: str) -> int | None:
    return None


@dataclass(frozen=True)
class Dialect:
    name: str
    thinking_off: tuple[dict[str, Any], ...] = ()  # fields that turn it off or down, to be tried in this order
    samplers: tuple[str, ...] = ("top_p",)
    window: Callable[[Get, str], Awaitable[int | None]] = _unknown
    counts_at: str = ""  # a server that cuts the front of a prompt is asked for its exact length first


async def _ollama_window(get: Get, model: str) -> int | None:
    loaded = (await get("/api/ps")).get("models") or []
    own = [one for one in loaded if one.get("name", "").lower() in (model.lower(), f"{model.lower()}:latest")]
    return own[0].get("context_length", OLLAMA_LEAST_WINDOW) if own else None


async def _llama_window(get: Get, model: str) -> int | None:
    return (await get("/props")).get("default_generation_settings", {}).get("n_ctx") or None


async def _kobold_window(get: Get, model: str) -> int | None:
    return (await get("/api/extra/true_max_context_length")).get("value")


async def _studio_window(get: Get, model: str) -> int | None:
    listed = (await get("/api/v0/models")).get("data") or []
    return next((one.get("loaded_context_length") for one in listed if one.get("id") == model), None)


PLAIN = Dialect("an OpenAI-compatible server")
OLLAMA = Dialect("Ollama", _LEAST_EFFORT[:1], window=_ollama_window)
OPENROUTER = Dialect("OpenRouter", ({"reasoning": {"effort": "none"}},), ("top_p", "min_p"))
OPENAI, GEMINI, GROQ = (Dialect(name, _LEAST_EFFORT) for name in ("OpenAI", "Gemini", "Groq"))
DEEPSEEK = Dialect("DeepSeek", ({"thinking": {"type": "disabled"}},))
ANTHROPIC = Dialect("Anthropic", samplers=())  # it takes a temperature or top-p, and not both
KOBOLD = Dialect("KoboldCpp", (), ("min_p", "dry_multiplier"), _kobold_window, "/api/extra/tokencount")
BY_OWNER = {
    "llamacpp": Dialect(
        "llama.cpp", _IN_THE_TEMPLATE, ("min_p", "dry_multiplier", "dry_penalty_last_n"), _llama_window
    ),
    "koboldcpp": KOBOLD,
    "vllm": Dialect("vLLM", _IN_THE_TEMPLATE, ("min_p",)),
    "organization_owner": Dialect("LM Studio", _LEAST_EFFORT[:1], window=_studio_window),
}
BY_HOST = {
    "api.openai.com": OPENAI,
    "api.anthropic.com": ANTHROPIC,
    "api.deepseek.com": DEEPSEEK,
    "api.groq.com": GROQ,
    "generativelanguage.googleapis.com": GEMINI,
}
# The same services behind a proxy. One of Ollama's models may have such an owner too.
HOSTED_BY_OWNER = {
    "openai": OPENAI,
    "openai-internal": OPENAI,
    "system": OPENAI,
    "google": GEMINI,
    "deepseek": DEEPSEEK,
}


async def dialect_of(host: str, models: list[dict[str, Any]], get: Get) -> Dialect:
    """Others imitate Ollama's routes, so it is asked about late."""
    first = models[0] if models else {}
    owner = str(first.get("owned_by"))
    if known := BY_HOST.get(host) or BY_OWNER.get(owner):
        return known
    if "top_provider" in first or "context_window" in first:
        return OPENROUTER if "top_provider" in first else GROQ
    return OLLAMA if "version" in await get("/api/version") else HOSTED_BY_OWNER.get(owner, PLAIN)
