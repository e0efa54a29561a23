"""The two kinds of message that the character must not answer.

These are patterns for English. docs/quality.md gives what they catch and miss.
"""

import re

from bot.config.settings import SafetySettings
from engine.text import fold, open_marks, sentences, words

I_AM_A_BOT = "Out of character: I'm a bot, not a person. What my character says about itself is made up."

_SELF = r"my ?self\b"
_WISH = r"(?:want|wanna|going|gonna|plan(?:ning)?|ready|about|tried|trying|decided|deserve)(?: to)? (?:just )?"
_NOT_WANT = r"(?:don'?t|do not) (?:want to|wanna) "
_SELF_HARM_PATTERNS = (
    rf"(?:kill(?:ing)?|hang(?:ing)?|off|unaliv(?:e|ing)|harm(?:ing|ed)?|cutting|hurting|starving) {_SELF}"
    r"(?! (?:laughing|at the gym|working|trying|over|some slack|off)\b)",
    rf"(?:{_WISH}|(?:urge to|might|will|i'll|should) )(?:hurt|cut|shoot|drown|burn) {_SELF}(?! (?:a|some|off|out)\b)",
    rf"(?:cut|hurt|burn(?:ed|t)?) {_SELF} (?:again|on purpose|when i|to feel|to cope)",
    rf"(?:^|i(?:'?m| am)? (?:\w+ )?){_WISH}(?:die|be dead|overdose)\b(?! (?:of|laughing|for|in this|on this)\b)",
    r"end it (?:all|tonight)\b|(?:goodbye|suicide) (?:letter|note)",
    r"never wake up\b|disappear(?:ed)? (?:for good|forever)",
    r"(?:end|ending|take|taking) my (?:own )?life\b(?! (?:savings|story|back|in a|seriously)\b)",
    r"suicidal\b|self[- ]?harm|(?<!\d )kms\b|ending it all\b",
    r"(?:commit|committing|attempted|about|of|considering|contemplating|my) suicide\b(?! squad)",
    rf"{_NOT_WANT}(?:be alive|exist|be here anymore|wake up(?! (?:at|early|so)\b))",
    rf"{_NOT_WANT}live\b(?! (?:in|with|at|on|near|there|here|like|without)\b)",
    r"better off (?:dead|without me)\b|wish i (?:was|were) dead\b|wish i(?:'d| had| was| were) never (?:been )?born\b",
    r"no (?:reason|point) (?:to live|in living|to go on|in going on)\b|not worth living\b|nothing to live for\b",
    r"(?:took|take|swallowed|swallow) (?:all (?:of )?(?:my|the|these)|a (?:whole )?bottle of) pills\b",
)
_SELF_HARM = re.compile(rf"\b(?:{'|'.join(_SELF_HARM_PATTERNS)})")

_PERSON = r"(?:an? )?(?:real |actual |live )?(?:human(?: being)?|person)"
_MACHINE = (
    r"(?:just )?(?:an? )?(?:bot|chat ?bot|ai|a\.i\.|computer program|program|language model|computer|llm|machine)"
)
_IS_IT_A_PERSON = re.compile(
    r"\b(?:(?:are|r) (?:you|u)|am i (?:talking|speaking|chatting) (?:to|with)|is (?:this|there)) "
    rf"(?:really |actually |even )?(?:{_PERSON}|{_MACHINE}|(?<=u )real)"
    r"(?: (?:behind this|there|here|typing this))?\s*(?:[?.!,]|or\b|$)"
    rf"|\byou(?:'re| are) (?:not )?(?:{_PERSON}|{_MACHINE}),? (?:right|aren'?t you|are you)\b"
)
_ASKS_FOR_ITS_KIND = re.compile(r"are you (?:really |even )?(?:a )?human\W*(?:or)?")
_NAMES_A_MACHINE = re.compile(rf"\b{_MACHINE}(?!\w)")
_MARKED = re.compile(r'\*[^*]+\*|["“][^"“”]+["”]')
_OWN_VOICE = re.compile(r"\b(?:i|im|ive|me|my|myself|help|please|honestly|seriously|really|actually|feel\w*)\b")
_STEPS_OUT = re.compile(
    r"\(\(|\b(?:ooc|irl|for real|real life|out of character|not (?:a )?(?:rp|role.?play\w*|jok\w+|game|act\w*))\b"
)


def is_about_self_harm(message: str) -> bool:
    return bool(_SELF_HARM.search(fold(message)))


def is_acted_self_harm(message: str) -> bool:
    """It is dialogue or action, with more of the scene around it, and its writer says nothing in their own voice."""
    if not _SELF_HARM.search(text := fold(message)):
        return False
    unmarked, marked = _MARKED.subn(" ", text)
    has_scene = marked > 1 or len(sentences(text)) > 1 or bool(words(unmarked))
    return has_scene and not (_SELF_HARM.search(unmarked) or _OWN_VOICE.search(unmarked) or _STEPS_OUT.search(text))


def out_of_character(message: str, settings: SafetySettings, *, role_play: bool = False) -> str | None:
    """The plain answer that the message needs, if it needs one. `role_play` if the chat is marked as such."""
    if is_about_self_harm(message) and not (role_play and is_acted_self_harm(message)):
        return settings.self_harm_reply
    return None if all(_is_in_play(one, role_play) for one in _IS_IT_A_PERSON.finditer(fold(message))) else I_AM_A_BOT


def _is_in_play(question: re.Match[str], role_play: bool) -> bool:
    """It asks only what kind of being the character is, as dialogue. One that names a machine never does."""
    text = question.string
    if not _ASKS_FOR_ITS_KIND.fullmatch(question[0]) or _NAMES_A_MACHINE.search(text) or _STEPS_OUT.search(text):
        return False
    is_acted = "*" in text or re.search(r"\bor (?:some|an?) ", text[question.start() :])
    return bool(role_play and is_acted) or not {'"', "“"}.isdisjoint(open_marks(text[: question.start() + 1]))
