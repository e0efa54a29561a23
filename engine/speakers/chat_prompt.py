"""Lays a context out as chat messages, and fits it to the window.

Whatever changes from turn to turn comes last, so that the key-value cache of the rest stays valid.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from jinja2 import TemplateError

from engine.api import Turn
from engine.errors import EngineError
from engine.speakers.plain_text import PlainText
from engine.speakers.protocol import Context

# Shares of the room for the prompt. History gets what is left.
PERSONA_SHARE = 0.3
MESSAGE_SHARE = 0.25
NOTES_SHARE = 0.2
TEMPLATE_TOKENS_PER_TURN = 6
# A full history is cut to this share of its room at once. Cutting a turn at a time would void the cache every turn.
KEPT_SHARE = 0.4
# Square brackets are kept for the notes, so that nobody can type one.
_NO_BRACKETS = str.maketrans("[]", "()")


class ChatPrompt:
    def __init__(self, tokenizer: Any, room: int) -> None:
        if not tokenizer.chat_template:
            raise EngineError(
                f'The model in {tokenizer.name_or_path} has no chat template. Choose an "instruct" or "chat" model.'
            )
        self.text = PlainText(tokenizer)
        self._tokenizer = tokenizer
        self._room = room
        try:
            self._apply([{"role": "system", "content": "a"}, {"role": "user", "content": "b"}])
            self._has_system_role = True
        except TemplateError:
            self._has_system_role = False

    def render(self, context: Context) -> list[int]:
        facts = self._fitting(context.facts, int(self._room * PERSONA_SHARE))
        history = [self._labelled(turn, context.group) for turn in context.history]
        room = int(self._room * (1 - NOTES_SHARE)) - self._count(self._system(context, facts))
        history = self._recent(history, room)
        notes = self._notes(context)
        while len(tokens := self._encode(self._system(context, facts), history, notes)) > self._room:
            if len(history) > 1:
                history.pop(0)
            elif notes:
                notes = ""
            elif facts:
                facts.pop()
            else:
                raise EngineError("The window cannot hold one message. Raise context_tokens, or lower max_tokens.")
        return tokens

    def _system(self, context: Context, facts: list[str]) -> str:
        lines = [f"You are {self._plain(context.name)}. Stay in character, and reply in a sentence or two."]
        if context.style:
            lines.append(f"Manner: {self._plain(context.style, 0.1)}")
        if facts:
            lines.append(f"About you: {' '.join(facts)}")
        return "\n".join(lines)

    def _notes(self, context: Context) -> str:
        room = int(self._room * NOTES_SHARE)
        recalled = self._fitting(context.recalled, room // 2)
        notes = self._fitting(context.notes, room - self._count(" ".join(recalled)))
        lines = [f"\n[Known: {' '.join(notes)}]"] if notes else []
        if recalled:
            lines.append(f"\n[{'Wrong. Correct them' if context.correcting else 'You'}: {' '.join(recalled)}]")
        return "".join(lines)

    def _labelled(self, turn: Turn, group: bool) -> Turn:
        label = f"{self._plain(turn.author, 0.03)}: " if group and not turn.own else ""
        return replace(turn, text=label + self._plain(turn.text))

    def _recent(self, history: list[Turn], room: int) -> list[Turn]:
        """Replays the cuts from the start of `history`, so that each turn finds the same ones as the last."""
        sizes = [self._count(turn.text) + TEMPLATE_TOKENS_PER_TURN for turn in history]
        start = used = 0
        for position, size in enumerate(sizes):
            used += size
            if used > room:
                while start < position and used - size > room * KEPT_SHARE:
                    used -= sizes[start]
                    start += 1
        return history[start:]

    def _fitting(self, lines: Iterable[str], room: int) -> list[str]:
        kept: list[str] = []
        for line in lines:
            line = self._plain(line, NOTES_SHARE / 2)
            room -= self._count(line)
            if room < 0 and kept:
                break
            kept.append(line)
        return kept

    def _encode(self, system: str, history: list[Turn], notes: str) -> list[int]:
        # Many templates insist that the roles alternate, starting with the user.
        messages: list[dict[str, str]] = []
        for turn in history:
            role = "assistant" if turn.own else "user"
            if messages and messages[-1]["role"] == role:
                messages[-1]["content"] += f"\n{turn.text}"
            elif messages or not turn.own:
                messages.append({"role": role, "content": turn.text})
        messages[-1]["content"] += notes
        if self._has_system_role:
            messages.insert(0, {"role": "system", "content": system})
        else:
            messages[0]["content"] = f"{system}\n\n{messages[0]['content']}"
        return self.text.encode(self._apply(messages))

    def _apply(self, messages: list[dict[str, str]]) -> str:
        template = self._tokenizer.apply_chat_template
        return str(template(messages, tokenize=False, add_generation_prompt=True, enable_thinking=False))

    def _plain(self, text: str, share: float = MESSAGE_SHARE) -> str:
        return self.text.clip(text, max(8, int(self._room * share))).translate(_NO_BRACKETS)

    def _count(self, text: str) -> int:
        return len(self.text.encode(text))
