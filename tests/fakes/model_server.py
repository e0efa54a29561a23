"""OpenAI-compatible servers on loopback, each as strict and as quiet about a long prompt as the real one."""

import asyncio
import json
from base64 import b64decode
from functools import cache

from aiohttp import web

from engine.loading.hub import load_tokenizer
from engine.writers.openai.writer import TRIAL
from tests.conftest import SMALL_MODEL
from tests.fakes.server import LoopbackServer

MODEL = "tiny:latest"
COMMON = {"model", "messages", "stream", "max_tokens", "temperature", "top_p", "seed", "stream_options"}
FIELDS = {
    "ollama": {"reasoning_effort"},
    "llamacpp": {"chat_template_kwargs", "min_p", "dry_multiplier", "dry_penalty_last_n"},
    "vllm": {"chat_template_kwargs", "min_p"},
    "koboldcpp": {"min_p", "dry_multiplier"},
    "organization_owner": {"reasoning_effort"},
    "openrouter": {"reasoning", "min_p"},
    "google": {"reasoning_effort"},
    "system": {"reasoning_effort"},
    "groq": {"reasoning_effort"},
    "deepseek": {"thinking"},
    "plain": {"max_completion_tokens"},
}
HANG, DROP, CLOSE = "<hang>", "<drop>", "<close>"  # words of a reply


@cache
def tokenizer():
    return load_tokenizer(SMALL_MODEL)


def count(text):
    return len(tokenizer().encode(text, verbose=False))


def error(status, message, headers=None, **more):
    return web.json_response({"error": {"message": message, **more}}, status=status, headers=headers)


class FakeModelServer(LoopbackServer):
    def __init__(self, kind="ollama", window=4096, key=None):
        super().__init__()
        self.kind, self.window, self.key = kind, window, key
        self.asked, self.headers = [], []
        self.replies = ["Indeed it is."]  # the last is said again; each is a text, or a list of deltas and events
        self.trial = "Hello."
        self.refuse = lambda body: None
        self.usage = self.no_list = None
        self.sees, self.pictures = False, []  # those of each request
        own = {
            "ollama": {
                "/api/version": lambda: {"version": "0.24.0"},
                "/api/ps": lambda: {"models": [{"name": MODEL, "context_length": self.window}]},
            },
            "llamacpp": {"/props": lambda: {"default_generation_settings": {"n_ctx": self.window}}},
            "koboldcpp": {
                "/api/version": lambda: {"version": "0.7.0"},
                "/api/extra/version": lambda: {"vision": self.sees},
                "/api/extra/true_max_context_length": lambda: {"value": self.window},
            },
            "organization_owner": {
                "/api/v0/models": lambda: {"data": [{"id": MODEL, "loaded_context_length": self.window}]}
            },
        }
        self._pages = {"/v1/models": self._models, **own.get(kind, {})}
        self.app.router.add_get("/{path:.*}", self._page)
        self.app.router.add_post("/v1/chat/completions", self._chat)
        self.app.router.add_post("/api/show", self._show)
        self.app.router.add_post("/api/extra/tokencount", self._count)

    @property
    def url(self):
        return f"http://{self.address}/v1"

    @property
    def prompt(self):
        return "\n".join(message["content"] for message in self.asked[-1]["messages"])

    def _models(self):
        listed = {
            "vllm": {"max_model_len": self.window},
            "openrouter": {"context_length": self.window, "top_provider": {}},
            "groq": {"context_window": self.window, "owned_by": "Meta"},
            "ollama": {"owned_by": "library"},
        }
        return {"object": "list", "data": [{"id": MODEL, "owned_by": self.kind, **listed.get(self.kind, {})}]}

    async def _page(self, request):
        if request.path == "/v1/models" and self.no_list:
            return error(*self.no_list)
        if request.path not in self._pages:
            raise web.HTTPNotFound(text="404 page not found")
        return web.json_response(self._pages[request.path]())

    async def _show(self, request):
        return web.json_response({"capabilities": ["completion", *["vision"] * self.sees]})

    async def _count(self, request):
        return web.json_response({"value": count((await request.json())["prompt"])})

    async def _chat(self, request):
        body = await request.json()
        self.headers.append(request.headers)
        pictures = [] if isinstance(parts := body["messages"][-1]["content"], str) else parts[:-1]
        if pictures:
            if not (self.sees or self.kind in ("ollama", "koboldcpp")):
                return error(500, "image input is not supported")
            self.require(self.sees, "a picture was dropped without a word")
            body["messages"][-1]["content"] = parts[-1]["text"]
        self.pictures.append([b64decode(one["image_url"]["url"].split(",")[1]) for one in pictures])
        if self.key and (given := request.headers["Authorization"].removeprefix("Bearer ")) != self.key:
            return error(401, f"Incorrect API key provided: {given}")
        self.require(set(body) <= COMMON | FIELDS[self.kind], f"unknown fields in {set(body)}")
        roles = [message["role"] for message in body["messages"] if message["role"] != "system"]
        self.require(roles == ["user", "assistant"] * (len(roles) // 2) + ["user"], "the roles must alternate")
        if body["model"] not in (MODEL, MODEL.removesuffix(":latest")):
            return error(404, f"model '{body['model']}' not found")
        if (refusal := self.refuse(body)) is not None:
            return refusal
        size = sum(count(message["content"]) + 5 for message in body["messages"])
        if size + body.get("max_tokens", 0) > self.window:
            self.require(self.kind in ("llamacpp", "vllm", "plain"), "the prompt was cut without a word")
            return error(400, "the request exceeds the available context size, try increasing it")
        if TRIAL.instruction in body["messages"][0]["content"]:
            return await self._stream(request, self.trial)
        self.asked.append(body)
        if self.failures:
            return self.failures.pop(0)
        return await self._stream(request, self.replies.pop(0) if len(self.replies) > 1 else self.replies[0])

    async def _stream(self, request, reply):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        parts = reply.replace(" ", "\0 ").split("\0") if isinstance(reply, str) else reply
        for part in (*parts, {"choices": [{"delta": {}, "finish_reason": "stop"}]}):
            word = part.strip() if isinstance(part, str) else ""
            while word == HANG:
                await response.write(b": still working\n\n")
                await asyncio.sleep(0.05)
            if word == DROP:
                await asyncio.sleep(0.05)
                request.transport.abort()
            if word in (DROP, CLOSE):
                return response
            event = {"choices": [{"delta": {"content": part}}]} if isinstance(part, str) else part
            await response.write(f"data: {json.dumps(event)}\n\n".encode())
            if event.get("choices", [{}])[0].get("finish_reason"):
                break
        if self.usage:
            await response.write(f"data: {json.dumps({'choices': [], 'usage': self.usage})}\n\n".encode())
        await response.write(b"data: [DONE]\n\n")
        return response
