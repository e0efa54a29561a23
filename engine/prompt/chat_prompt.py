"""Puts a scene's messages through a model's chat template, and fits them to the window."""

import re
from datetime import datetime
from typing import Any

from jinja2 import TemplateError

from engine.api import Turn
from engine.errors import EngineError
from engine.prompt.messages import OPENING, Layout, as_messages
from engine.prompt.plain_text import PlainText
from engine.scene import Scene

# SmolLM3's template takes these in a system message as switches.
_SWITCH = re.compile(r"/(?=think|no_think|system_override)")
_OPEN_THOUGHT = re.compile(r"<think>\s*$")  # DeepSeek-R1's template writes it whatever it is told
_NOW = re.compile(r"""strftime_now\((['"])(.*?)\1\)""")


class ChatPrompt:
    def __init__(self, tokenizer: Any, room: int, layout: type[Layout]) -> None:
        if not tokenizer.chat_template:
            raise EngineError(
                f'The model in {tokenizer.name_or_path} has no chat template. Choose an "instruct" or "chat" model.'
            )
        self.text = PlainText(tokenizer)
        self.layout = layout(self.text, room)
        self._tokenizer = tokenizer
        self._template = _NOW.sub(lambda call: repr(_date_as(call[2])), tokenizer.get_chat_template())
        # Mistral Nemo's template moves the system message into the last one, where no cache would hold it.
        self._has_system_role = self._keeps("system", "user") and self._keeps("system", "user", "assistant", "user")
        self._may_greet = self._has_system_role and self._keeps("system", "assistant", "user")

    def render(self, scene: Scene) -> list[int]:
        room = self.layout.room
        opening = f"{scene.name}: {scene.begun}" if scene.signed else scene.begun
        begun = self.text.encode(self.text.defuse(opening, lines=True))[-room // 2 :]
        prompts = (self._encode(*parts) + begun for parts in self.layout.shrinking(scene))
        return next(prompt for prompt in prompts if len(prompt) <= room)

    def _encode(self, persona: str, history: list[Turn], notes: str) -> list[int]:
        messages = as_messages([OPENING, *history] if history[0].own and not self._may_greet else history, notes)
        if self._has_system_role:
            messages.insert(0, {"role": "system", "content": _SWITCH.sub("/ ", persona)})
        else:
            messages[0]["content"] = f"{persona}\n\n{messages[0]['content']}"
        return self.text.encode(_OPEN_THOUGHT.sub("<think>\n\n</think>\n\n", self._apply(messages)))

    def _keeps(self, *roles: str) -> bool:
        """Whether the template keeps these roles in this order. Some drop a message without a word."""
        messages = [{"role": role, "content": f"{role} speaking {place}"} for place, role in enumerate(roles)]
        try:
            places = [self._apply(messages).find(message["content"]) for message in messages]
        except TemplateError:
            return False
        return -1 not in places and places == sorted(places)

    def _apply(self, messages: list[dict[str, str]]) -> str:
        options = {"add_generation_prompt": True, "enable_thinking": False, "chat_template": self._template}
        return str(self._tokenizer.apply_chat_template(messages, tokenize=False, **options))


def _date_as(form: str) -> str:
    """A date in the prompt would void every cache at midnight. A template may do sums with one that is in digits."""
    return "unknown" if "%b" in form.lower() else datetime.now().strftime(form)
