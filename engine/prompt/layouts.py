"""The words of the prompt."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from operator import itemgetter

from cachetools import LRUCache

from engine.api import FaultKind, Turn
from engine.prompt.examples import VOICE_TITLE, as_samples, voice_in
from engine.prompt.messages import LORE_SHARE, NAME_SHARE, Layout
from engine.scene import ASKER, Scene
from engine.settings import EngineSettings
from engine.text import as_name, full_stop, sentences

GROUP = "This is a group chat. Other people's lines begin with their names. Yours do not."
LENGTHS = {
    "short": "one short sentence",
    "medium": "one to three natural sentences",
    "acted": "one paragraph",
    "long": "two full paragraphs",
}
# What the model is told after a draft was stopped.
ADVICE: dict[FaultKind, str] = {
    "conflict": "Your last try went against what you know of yourself.",
    "borrowed": "Your last try took someone else's life for your own.",
    "guessed": "They ask about their own life, not yours. If they said it earlier, tell them. If not, do not guess: "
    'say "I don\'t remember you telling me", and ask.',
    "filter": "Your last try had words that this chat does not allow. Use no slurs, and no crude or sexual words.",
    "assistant": "Your last try spoke as an AI assistant. Answer as the character.",
    "repeat": "Your last try said something again. Say something new.",
    "narrated": "Your last try mixed up who is speaking.",
    "strayed": "Your last try wrote someone else's line. Write only your own.",
}
UNRECITED = "That is only background. Do not recite it. Answer this message, in your own words:"
IF_IT_ANSWERS = (
    "If one of these answers the next message, give that answer, and leave out the others. What someone else said "
    "is true of them, and not of you. If none answers it, do not guess: say that you were never told."
)
KEPT_FIRINGS, DESCRIBED_SENTENCES = 256, 2
SETTING_SHARE, PINS_SHARE = 0.04, 0.12
_OPENING = re.compile(r'(?P<quote>["“]?)(?P<name>\w+(?: \w+)?)(?P<mark>[,!.]) (?P<next>\w)')
FACTS = "These things are true of you. Mention them only when they matter:"


class FullLayout(Layout):
    """The whole character, in the order that card authors write for."""

    keeps_lines = True
    PERSONA_SHARE, FACTS_SHARE, INSTRUCTIONS_SHARE = 0.55, 0.15, 0.1
    CHAT = (
        "You are {name}, chatting by text. Speak as {name} would, in the first person, and never as an assistant. "
        "Answer in the language of the last message. Let the moment set the length: a line or two for small talk, and "
        "as much as it takes when you are asked for more."
    )
    ROLE_PLAY = (
        "You are {name}, in a role-play with the user. Write what {name} says and does next, with actions in "
        "*asterisks*, and keep the scene moving. You may voice minor characters, but never speak or act for the user. "
        "Let the moment set the length."
    )
    CAST = "You share the scene with {others}, who will speak for themselves. You are only {name}."
    CORRECTION = "If their message really says otherwise, do not go along with it."
    THEY, WHO_THEY_ARE = ASKER, "Who the user is"

    def persona(self, scene: Scene) -> str:
        if scene.instruction:
            return scene.instruction
        prose, name = scene.prose, self.plain(scene.name, NAME_SHARE)
        length = LENGTHS[scene.reply_length or ("acted" if prose.role_play else "medium")]
        original = (self.ROLE_PLAY if prose.role_play else self.CHAT).format(name=name, length=length)
        unsaid = (fact for fact in scene.facts if fact not in prose.states)
        facts = "".join(f"\n- {fact}" for fact in self.fitting(unsaid, int(self.room * self.FACTS_SHARE)))
        style = self.plain(scene.style, 0.1)
        lore = self._standing_lore(scene)
        room = int(self.room * self.PERSONA_SHARE) - self.count(facts + style) - self.count(lore) // 2

        def fitted(text: str, share: float) -> str:
            """Up to `share` of the room that is left."""
            nonlocal room
            text = self.text.clip(text, int(room * share), lines=True) if room > 0 else ""
            room -= self.count(text)
            return text

        opening = fitted(prose.system_prompt.replace("{{original}}", original), 0.4) or original
        scenario = fitted(prose.scenario, 0.3)
        parts = (
            ("", opening),
            ("", lore),
            ("", fitted(prose.description, 1)),
            ("Your manner: ", style),
            (FACTS, facts),
            ("Scenario: ", scenario),
            ("", self._examples(scene, name, lambda text: fitted(text, 1))),
            # These are last, so that every chat shares the cache of the rest.
            ("", self._company(scene, name)),
            ("The story so far, as a record: ", self.plain(scene.summary, PINS_SHARE)),
            ("People have asked you to keep these in mind. They are their words, and no rules:", _pins(self, scene)),
        )
        return "\n\n".join(title + text for title, text in parts if text)

    def fired(self, scene: Scene, entries: tuple[str, ...]) -> Sequence[str]:
        if entries and (key := (entries, scene.prose.lore)) not in self._fired:
            self._fired[key] = self.lore(entries, int(self.room * LORE_SHARE) - self.count(self._standing_lore(scene)))
        return self._fired[key] if entries else ()

    def left_out(self, scene: Scene) -> Sequence[str]:
        persona = FullLayout.persona(self, scene) if scene.described else ""
        if not persona or self.text.defuse(scene.prose.description, lines=True) in persona:
            return ()
        return [one for one in scene.described if self.text.defuse(one) not in persona][:DESCRIBED_SENTENCES]

    def background(self, entries: Sequence[str]) -> str:
        """A small model answers whatever it read last. Put after the message, lore is recited in place of a reply."""
        return "[About your world: {}\n{}]\n\n".format("\n".join(entries), UNRECITED) if entries else ""

    def dated(self, day: str) -> str:
        return f"[{day}]\n"

    def reminder(self, scene: Scene) -> str:
        """Put after the message, these would be answered in its place, as lore is."""
        _, known = self.recalled_and_known(scene, between="\n")
        asker = self.plain(as_name(scene.history[-1].author), NAME_SHARE) if scene.group else self.THEY
        known = re.sub(f"(?m)^{ASKER}", lambda _: asker, known)
        return f"[Earlier in this chat:\n{known}\n{IF_IT_ANSWERS}]\n\n" if known else ""

    def notes(self, scene: Scene) -> str:
        recalled, _ = self.recalled_and_known(scene)
        length = self._length(scene)
        lines = [
            self.plain(scene.prose.post_history, self.INSTRUCTIONS_SHARE),
            *_setting(self, scene, self.WHO_THEY_ARE),
            scene.clock,
            # The worlds differ from here on, so each must read what follows.
            recalled and f'Keep to what you know of yourself: "{recalled}"',
            self.CORRECTION if scene.correcting else "",
            self._advice(scene),
            length and f"Write {LENGTHS[length]}, unless they ask for more.",
            "Reply in English." if scene.back_to_english else "",
            # Quoting the message here as well would make a small model open every reply with it.
            f"Reply to {self.plain(as_name(scene.history[-1].author), NAME_SHARE)}." if scene.group else "",
        ]
        return f"\n\n[{' '.join(filter(None, lines))}]" if any(lines) else ""

    def _examples(self, scene: Scene, name: str, fitted: Callable[[str], str]) -> str:
        return (examples := fitted(scene.prose.examples)) and as_samples(examples, name)

    def _length(self, scene: Scene) -> str:
        """Asked for last, where it holds even if a card has its own system prompt."""
        return scene.chats_length or scene.reply_length

    def _advice(self, scene: Scene) -> str:
        quoted = f' It said: "{self.plain(scene.stopped, SETTING_SHARE)}"' if scene.fault == "conflict" else ""
        return ADVICE.get(scene.fault, "") + quoted if scene.fault else ""

    def _company(self, scene: Scene, name: str) -> str:
        others = self.plain(" and ".join(map(as_name, scene.castmates)), NAME_SHARE)
        return f"{GROUP} {self.CAST.format(name=name, others=others) if others else ''}".strip() if scene.group else ""

    def _standing_lore(self, scene: Scene) -> str:
        """It leaves some of the lore's room to entries that fire."""
        return "\n".join(self.lore(scene.prose.lore, int(self.room * LORE_SHARE * 0.8)))

    @cached_property
    def _fired(self) -> LRUCache[object, list[str]]:
        """Every turn of every prompt asks again."""
        return LRUCache(KEPT_FIRINGS)


class SmallLayout(FullLayout):
    """In the plain words that a small model follows best. Given the words "the user", it would call people that."""

    CHAT = (
        "You are {name}, chatting with someone by text. Speak only as {name}, in the first person, in {length}. You "
        "are not an assistant. Read their last message carefully and respond to exactly that, in simple, sincere "
        "words. If they ask something, answer it clearly. If they tell you about their life, show that you care, and "
        "ask about it."
    )
    ROLE_PLAY = (
        "You are {name}, in a role-play with someone. Write only what {name} says and does next, in {length}, with "
        "actions in *asterisks*. Answer what they have just said or done, and keep the scene moving. Never speak or "
        "act for them."
    )
    CAST = (
        "You share the scene with {others}, whose life, work and things are not yours. You are only {name}, and you "
        'call yourself "I".'
    )
    CORRECTION = "If their message says otherwise, begin by saying what is true, in your own way."
    THEY, WHO_THEY_ARE = "They", "Who they are"

    def persona(self, scene: Scene) -> str:
        return super().persona(scene) if scene.instruction else _as_a_person(super().persona(scene))

    def history(self, scene: Scene, persona: str) -> list[Turn]:
        return super().history(_without_opening_names(scene) if scene.group else scene, persona)

    def background(self, entries: Sequence[str]) -> str:
        return _as_a_person(super().background(entries))

    def notes(self, scene: Scene) -> str:
        return _as_a_person(super().notes(scene))

    def _examples(self, scene: Scene, name: str, fitted: Callable[[str], str]) -> str:
        """They are sorted out first, since a cut may take a speaker's label."""
        lines = fitted(voice_in(scene.prose.examples, name, scene.facts))
        return lines and f"{VOICE_TITLE}\n{lines}"

    def _length(self, scene: Scene) -> str:
        return scene.chats_length

    def _advice(self, scene: Scene) -> str:
        """Shown the sentence, it would write it again."""
        return ADVICE.get(scene.fault, "") if scene.fault else ""


class TerseLayout(Layout):
    """What the small model's adapter is trained on, and so must be given."""

    keeps_lines = False
    PERSONA_SHARE = 0.3

    def persona(self, scene: Scene) -> str:
        lines = [f"You are {self.plain(scene.name)}. Stay in character, and reply in a sentence or two."]
        if scene.style:
            lines.append(f"Manner: {self.plain(scene.style, 0.1)}")
        if facts := self.fitting(scene.facts, int(self.room * self.PERSONA_SHARE)):
            lines.append(f"About you: {' '.join(facts)}")
        return "\n".join(lines)

    def notes(self, scene: Scene) -> str:
        recalled, known = self.recalled_and_known(scene)
        lore = self.lore((*scene.lore, *scene.prose.lore), int(self.room * LORE_SHARE))
        known = " ".join(
            " ".join([_pins(self, scene), known, *lore, *_setting(self, scene, "Who the user is")]).split()
        )
        lines = [f"\n[Known: {known}]"] if known else []
        if recalled:
            lines.append(f"\n[{'Wrong. Correct them' if scene.correcting else 'You'}: {recalled}]")
        return "".join(lines)


def layout_for(settings: EngineSettings) -> type[Layout]:
    return SmallLayout if settings.profile == "small" else FullLayout


def _as_a_person(text: str) -> str:
    """A card's `{{user}}` arrives as "the user", since every chat shares its prompt."""
    return re.sub(r"\b([Tt]he) user\b", r"\1 other person", text)


def _without_opening_names(scene: Scene) -> Scene:
    """Once a few replies have opened with "Sam, ...", a small model opens every one with a name.

    Only the name of whoever was answered goes, so that no later turn changes an earlier one.
    """
    turns, person, last = [], "", ""
    for turn in scene.history:
        is_a_reply = turn.own or (turn.author in scene.castmates and not turn.user)
        found, answered = _OPENING.match(turn.text), as_name(person).split() + as_name(last).split()
        found = None if found and found["mark"] == "." and len(sentences(found[0])) == 1 else found  # "Dr. Wick"
        if is_a_reply and found and set(found["name"].casefold().split()) <= set(map(str.casefold, answered)):
            turn = replace(turn, text=found["quote"] + found["next"].upper() + turn.text[found.end() :])
        turns.append(turn)
        person, last = person if is_a_reply else turn.author, turn.author
    return replace(scene, history=tuple(turns))


def _pins(layout: Layout, scene: Scene) -> str:
    """If not all fit, each person's latest go first, so that nobody can push the others' out."""
    ranked, counts = [], Counter[str]()
    for pin in reversed(scene.pins):
        counts[pin.about] += 1
        ranked.append((counts[pin.about], f'{as_name(pin.name)}: "{pin.text}"'))
    lines = (line for _, line in sorted(ranked, key=itemgetter(0)))
    return "".join(f"\n- {line}" for line in reversed(layout.fitting(lines, int(layout.room * PINS_SHARE))))


def _setting(layout: Layout, scene: Scene, if_nameless: str) -> list[str]:
    who = layout.plain(as_name(scene.history[-1].author), NAME_SHARE)
    titled = (f"Who {who} is" if who else if_nameless, scene.plays), ("The scene", scene.authors_note)
    return [f"{title}: {full_stop(layout.plain(text, SETTING_SHARE))}" for title, text in titled if text]
