"""The `[engine]` and `[engines.NAME]` sections."""

import re
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator
from yarl import URL

DEFAULT_MODELS = {
    "chat": "HuggingFaceTB/SmolLM3-3B",
    "blender": "facebook/blenderbot_small-90M",
    "ua-cvae": "starter",
}

SMALL_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
# The defaults of the small chat model, Blender and UA-CVAE.
SMALL_DEFAULTS = {
    **{"alpha": 2.0, "beta": 0.5, "worlds": 3, "distractors": "random"},
    **{"temperature": 0.3, "min_p": 0.0, "max_tokens": 80, "context_tokens": 768},
}

# Another model is likely larger than the default, and keeps its sense at a higher temperature. A server's is more so.
OTHERS_DEFAULTS = {"profile": "plain", "max_tokens": 1000, "temperature": 0.5}
SERVER_DEFAULTS = {"temperature": 0.7, "min_p": 0.05, "context_tokens": 16_000}

PriorUpdate = Literal["L0", "L1", "uniform"]
SelectorName = Literal["premise", "rivals", "factless", "random", "nearest", "farthest", "memory"]
MOST_WORLDS = 16
VOICE_NAME = r"([a-z]{2,3})_[A-Z]{2}-(\w+)-(x_low|low|medium|high)"  # a language, a speaker and a quality
PRIVATE_DOMAINS = (".local", ".lan", ".internal", ".localhost", ".home.arpa", ".ts.net")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


class HostSettings(Section):
    default: str = "chat"
    """The engine that replies, until an owner sends `/engine NAME`."""
    device: str = Field("auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    """`auto` takes CUDA, then MPS, then the CPU. Or name one: `cpu`, `mps`, `cuda`, `cuda:1`."""
    url: str = Field("", pattern=r"^(https?://\S+)?$")
    """A `staytrue serve-engine`, such as `http://10.0.0.5:8765`. Empty means that this process runs the models."""
    password: str = Field("", repr=False)
    """For `serve-engine` and the bots that use it. Put it into .env, as STAYTRUE_ENGINE__PASSWORD."""
    judge: str = ""
    """A folder that `staytrue train judge` wrote, for C and the papers' +NLI. Empty means the one that ships."""
    reader: str = ""
    """`small`, or a file that `staytrue train reader` wrote. Empty means the reader on the default model, or the small
    one with a small engine or under 4 GB of memory."""
    cache_megabytes: int = Field(400, ge=0)
    """Memory for conversations' key-value caches. On a CPU, a chat on the default model needs up to 150. On a GPU,
    it is a quarter of what the model leaves, unless you set it. The reader takes half as much again."""
    saved_megabytes: int = Field(2000, ge=0)
    """Disk for those caches, on a CPU, so that a chat that was pushed out of memory is not read again. 0 keeps none."""
    batch_chats: int = Field(4, ge=1, le=256)
    """How many chats share a decoding step. Raise it on a GPU."""
    queue_turns: int = Field(64, ge=1)
    """With this many turns waiting, the next is told at once that the bot is busy."""

    @model_validator(mode="before")
    @classmethod
    def _without_what_has_gone(cls, values: object) -> object:
        """Or it would pass for a misspelling of `judge`."""
        if isinstance(values, dict) and "large_judge" in values:
            raise ValueError("large_judge is no longer a setting. Delete its line.")
        return values


class MediaSettings(Section):
    whisper: str = "openai/whisper-base"
    """The model that hears voice notes. Empty means that they are not heard."""
    describer: str = "HuggingFaceTB/SmolVLM-256M-Instruct"
    """The model that describes pictures to an engine that cannot see. Empty means that none does."""
    to_servers: bool = True
    """Send pictures to a model server that takes them."""
    voice: str = Field("en_US-ljspeech-medium", pattern=f"^{VOICE_NAME}$")
    """For `/voice on`, where a persona names none. It is one of rhasspy/piper-voices."""


class EngineSettings(Section):
    kind: Literal["chat", "openai", "blender", "ua-cvae"] = "chat"
    """`chat` for a local chat model, `openai` for a model server, `blender` for an encoder-decoder, or `ua-cvae`."""
    model: str = ""
    """A hub name, a folder, a .gguf file or `OWNER/REPOSITORY/FILE.gguf`; for `openai`, the server's name for it; for
    `ua-cvae`, a file from `train ua-cvae`. Empty means the kind's default, or a server's only model."""
    url: str = ""
    """For `openai`: the server, such as `http://localhost:11434/v1`."""
    api_key_env: str = ""
    """For `openai`: the name of the variable that holds the server's key, in .env or the environment."""
    timeout_seconds: float = Field(120.0, gt=0)
    """For `openai`: how long the server may take over its next word."""
    fallback: str = ""
    """Another engine, which replies while this one fails."""
    checker: str = ""
    """An engine with a capable model, which may be this one. It settles what the guard and the report doubt."""
    profile: Literal["small", "plain"] = "small"
    """`plain` sends what the model wrote. `small` adds a small model's help: a word budget, a prompt in plain words,
    and checks for copying and mix-ups. Staytrue's own engines have `small`, and any other model `plain`."""
    adapter: str = "auto"
    """`auto` adds Staytrue's own to the default and the `small` model. Or `none`, or a file from `train speaker`."""
    runtime: Literal["auto", "torch"] = "auto"
    """`auto` runs a chat model in 4 or 8 bits on ONNX Runtime when on a CPU, if the model converts."""
    alpha: float = Field(2.0, ge=0)
    """How strongly S1 favours words that sound like the character. 0 turns S1 off."""
    beta: float = Field(1.0, ge=0)
    """How far one token moves the listener's belief."""
    worlds: int = Field(2, ge=1, le=MOST_WORLDS)
    """The character's own persona, plus distractors."""
    listener: Literal["persona", "context"] = "persona"
    """What the other worlds change: the `persona`, or with `context` the character's own earlier turns."""
    distractors: SelectorName = "premise"
    """The other worlds: one that goes along with a false `premise`, holds the facts' `rivals`, or is `factless`; or
    personas chosen at `random`, `nearest`, `farthest` or by `memory`."""
    distractor_memory: str = ""
    """A file from `staytrue train distractors`. Empty means the memory that ships with Staytrue."""
    prior_update: PriorUpdate = "L0"
    """How the listener's belief carries over to the next token: `L0`, `L1` or `uniform`."""
    temperature: float = Field(0.2, ge=0, le=2)
    """0 always takes the likeliest token. Another local model gets 0.5."""
    min_p: float = Field(0.1, ge=0, le=1)
    """Leave out tokens that are less likely than this share of the likeliest."""
    repetition_penalty: float = Field(0.5, ge=0, le=10)
    """How hard the character is steered away from phrases that it has used before. 0 is off."""
    seed: int | None = None
    """Set it, and the same chat gets the same replies, if the character is told the same date and time."""
    max_tokens: int = Field(512, ge=8, le=2048)
    """The longest reply. Another model or a server gets 1000, or a quarter of its window if that is less."""
    context_tokens: int = Field(4096, ge=64)
    """Prompt and reply together, if the model's own window is no smaller. A server gets 16000."""
    recall: bool = True
    """Put the facts and memories that bear on a message at the end of the prompt."""
    premise_check: bool = True
    """Tell the character when a message assumes something that its persona denies. Needs `recall`."""
    guard: bool = True
    """Check each sentence against the character's facts, and repair it on a conflict."""
    repair_seconds: float = Field(20.0, ge=0)
    """No new draft starts once a repair has taken this long."""

    @field_validator("kind", "fallback", "checker", mode="before")
    @classmethod
    def _in_lower_case(cls, name: object) -> object:
        return name.strip().lower() if isinstance(name, str) else name

    @field_validator("url")
    @classmethod
    def _as_base_url(cls, typed: str) -> str:
        if not (typed := typed.strip().rstrip("/").removesuffix("/chat/completions")):
            return ""
        if not re.fullmatch(r"https?://[^\s@?#]+", typed, re.IGNORECASE) or not (url := URL(typed)).host:
            raise ValueError("it must be like http://localhost:11434/v1, with no key in it. A key goes into .env.")
        return str(url.with_path("/v1") if url.path == "/" else url)

    @model_validator(mode="after")
    def _only_a_server_has_a_url(self) -> Self:
        if self.kind == "openai" and not self.url:
            raise ValueError('an engine of kind "openai" needs a url, such as http://localhost:11434/v1.')
        if self.kind != "openai" and (self.url or self.api_key_env):
            raise ValueError('url and api_key_env are for a model server. Add kind = "openai".')
        return self

    @model_validator(mode="after")
    def _with_the_models_defaults(self) -> Self:
        """They do not count as set, so that `as_small` can tell them from the owner's own."""
        is_ours = self.is_light or (self.kind == "chat" and self.source == DEFAULT_MODELS["chat"])
        defaults: dict[str, object] = {} if is_ours else dict(OTHERS_DEFAULTS)
        if self.adapter not in ("auto", "none"):
            if self.kind == "chat" and not self.model:
                raise ValueError(f'an adapter needs its model beside it, such as model = "{SMALL_MODEL}".')
            defaults["profile"] = "small"
        defaults |= SERVER_DEFAULTS if self.kind == "openai" else SMALL_DEFAULTS if self.is_light else {}
        vars(self).update({key: value for key, value in defaults.items() if key not in self.model_fields_set})
        vars(self)["max_tokens"] = self.longest_reply(self.context_tokens)
        return self

    def longest_reply(self, window: int) -> int:
        return self.max_tokens if "max_tokens" in self.model_fields_set else min(self.max_tokens, window // 4)

    def as_small(self) -> "EngineSettings":
        return EngineSettings(**self.model_dump(include=self.model_fields_set) | {"model": SMALL_MODEL})

    @property
    def source(self) -> str:
        return self.model or DEFAULT_MODELS.get(self.kind, "the server's model")

    @property
    def is_light(self) -> bool:
        return self.kind in ("blender", "ua-cvae") or (self.kind == "chat" and self.model == SMALL_MODEL)

    @property
    def is_gguf(self) -> bool:
        return self.kind == "chat" and self.model.lower().endswith(".gguf")

    @property
    def outside_host(self) -> str:
        """Who answers for a model server that is not on the owner's own network. Ollama passes cloud models on."""
        host = URL(self.url).host or ""
        is_outside = "." in host and not host.endswith(PRIVATE_DOMAINS)
        with suppress(ValueError):
            is_outside = ip_address(host).is_global
        return host if is_outside else "ollama.com" if host and self.model.endswith((":cloud", "-cloud")) else ""

    @property
    def address(self) -> str:
        """The server's host and port."""
        return URL(self.url).host_port_subcomponent or ""


def with_fallbacks(engines: Mapping[str, EngineSettings], name: str) -> list[str]:
    """Every engine that may reply for `name`, in the order that they are tried."""
    names = [name]
    while fallback := engines[names[-1]].fallback:
        if fallback not in engines:
            raise ValueError(f'engines.{names[-1]}.fallback: there is no engine "{fallback}".')
        if fallback in names:
            raise ValueError(f"engines.{names[-1]}.fallback leads round in a circle, back to {fallback}.")
        names.append(fallback)
    return names
