"""Makes a reply of raw model output, while it is still being written."""

import re
from collections.abc import Iterable

import regex

from engine.api import Character, Turn
from engine.text import actions, full_stop, is_finished, open_marks, sentence_spans, without_actions
from engine.writers.thoughts import spoken

ROLES = ("user", "human", "you", "assistant", "system")
# The start of template markup, of a note, or of a line of the prompt.
_TEMPLATE = re.compile(
    r"<\||</?(?:s|think|tool_\w+|\w+_of_\w+|im_\w+)>"
    r"|\[(?:You|Known|Wrong|About your world|Earlier in this|Keep to|Your reply|Reply|Note|/?INST)|^\((?:Note|OOC)\b"
    r"|\b(?:About you|Manner|your persona):|Stay in character",
    re.MULTILINE,
)
# A line that opens like someone's turn. After a colon, such lines are a list.
_ANY_SPEAKER = re.compile(r"\n(?!(?:Note|Tip|PS|Answer|Title|Moral)\b)[A-Z][\w']{1,31}(?: says)?: +\S")
_DECORATION = re.compile(r"^(?:#{1,6} |-{3,}\n)", re.MULTILINE)
# Words that end no sentence, and words that seldom do.
_NEVER_LAST = r"a|an|the|and|or|but|because|my|your|our|their"
_SELDOM_LAST = r"if|when|while|as|than|which|whose|of|to|with|from|into|for|at|i|she|he|we|they|is|are|was|were|very"
_UNENDED = re.compile(rf"\b(?:{_NEVER_LAST})$", re.IGNORECASE)
_DANGLING = re.compile(rf"(?:[ ,;]+(?:{_NEVER_LAST}|{_SELDOM_LAST})){{1,6}}$", re.IGNORECASE)
# As in "Ada here.", or "Hope you slept well."
_NOT_ITS_DOING = r"(?:here|speaking|is my name|(?:the|my) name|you|your|so|it|that|the|we)\b"
_I, _SHE_OR_HE = re.compile(r"\b(?:I|[Mm]y)\b"), re.compile(r"(?:\*|[.!?] )(?:She|He|Her|His) ")
_ENDS_ANYWAY = regex.compile(
    r"(?:[*~)\"”]|\p{Extended_Pictographic}\p{Grapheme_Extend}*|\p{Emoji_Modifier}|[:;]-?[DP])$"
)


def own_part(raw: str, name: str, others: Iterable[str], *, quoted: bool) -> tuple[str, bool]:
    """What the character says in `raw`, and whether the model has gone on to something else.

    `others` are people whose lines it must not write. Unless speech is `quoted`, quotes around its opening go.
    """
    text = spoken(raw).replace("\ufffd", "").strip()
    titled = rf"(?-i:[A-Z]\w+\.? )?{re.escape(name)}"
    text = re.sub(rf"(?im)^(?:\*\*)?(?:{titled}|\Aassistant)(?:\*\*)? ?:(?:\*\*)? *", "", text).lstrip()
    text = _DECORATION.sub("", text)
    if not quoted and text.startswith('"'):
        text = text.replace('"', "", 2)
    named = [one for one in others if one and one.lower() in text.lower()]  # or each chat compiles a pattern
    labels = "|".join(map(re.escape, (*ROLES, *named)))
    turn = re.compile(rf"(?im)(?:^|(?<=[.!?*\"] ))[* ]*(?:{labels})(?: says)?\** ?:|^(?:{labels})\n")
    found = turn.search(text), _TEMPLATE.search(text), _ANY_SPEAKER.search(re.split(r":\**\n", text)[0])
    ends = [one.start() for one in found if one]
    return text[: min(ends, default=None)].rstrip(), bool(ends)


def ended(text: str, *, cut_off: bool) -> str:
    """Without a last sentence that stops halfway. If that is all there is, it loses only the words left hanging."""
    if not re.search(r"\w", text) and not _ENDS_ANYWAY.search(text.strip('*"')):
        return ""
    *earlier, (start, _) = sentence_spans(text)
    if re.fullmatch(r"\d+\.|[-*\"“]+", last := text[start:]):
        return text[:start].rstrip() or text
    if is_finished(last) or _ENDS_ANYWAY.search(last):
        return text
    if not (cut_off or _UNENDED.search(last) or (open_marks(text) and _DANGLING.search(last))):
        return full_stop(text)
    return text[:start].rstrip() if earlier else full_stop(_DANGLING.sub("", text))


def narrates_itself(character: Character, sentence: str) -> bool:
    """Among lines that bear names, a small model slips into "Odile hates coffee". A role-play card may narrate."""
    as_subject = rf"(?:^|, |\b(?:and|but) ){re.escape(character.name)}(?:['’]s)? (?!{_NOT_ITS_DOING})[a-z]"
    return not character.prose.role_play and bool(re.search(as_subject, without_actions(sentence)))


def turns_to_first_person(history: Iterable[Turn], sentence: str) -> bool:
    """A character that tells its actions as "she" or "he" is about to play the user, or to mix the two.

    One such action that got through does not make it the character's way.
    """
    if not _I.search(actions(sentence)):
        return False
    told = [actions(turn.text) for turn in history if turn.own]
    return sum(bool(_SHE_OR_HE.search(one)) for one in told) > 2 * sum(bool(_I.search(one)) for one in told)
