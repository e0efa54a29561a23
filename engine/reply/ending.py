"""Ends a reply that stops halfway."""

import re

import regex

from engine.code_spans import open_fence
from engine.text import full_stop, is_finished, open_marks, sentence_spans

LONGEST_STUB = 300  # characters. More than that is a reply that does without full stops
# Words that end no sentence, and words that seldom do.
_ARTICLES = r"a|an|the|my|your|our|their"
_NEVER_LAST = rf"{_ARTICLES}|and|or|but|because"
_SELDOM_LAST = r"if|when|while|as|than|which|whose|of|to|with|from|into|for|at|i|she|he|we|they|is|are|was|were|very"
_UNENDED = re.compile(rf"\b(?:{_NEVER_LAST})$", re.IGNORECASE)
_DANGLING = re.compile(rf"(?:[ ,;]+(?:{_NEVER_LAST}|{_SELDOM_LAST})){{1,6}}$", re.IGNORECASE)
_TRAILS_OFF = re.compile(rf"\b(?:{_ARTICLES}) ?(?:\.\.\.|…)[\"”*]*$", re.IGNORECASE)
_ENDS_ANYWAY = regex.compile(
    r"(?:[*~)\"”`|」]|\p{Extended_Pictographic}\p{Grapheme_Extend}*|\p{Emoji_Modifier}|[:;]-?[DP]|:\w+:>?)$"
)
_NO_PROSE = re.compile(r"^(?:[-*•] |\d+[.)] |[^:]{1,30}: )|://\S+$|[^\x00-\u024f]$")


def without_its_stub(text: str) -> str:
    """For a reply that ran out of room: without a last sentence, or line of code, that stops halfway."""
    if open_fence(text) and text.count("\n", text.rfind("```") + 1) > 1:
        return text[: text.rindex("\n")]
    *earlier, (start, _) = sentence_spans(text)
    last = text[start:]
    is_whole = (is_finished(last) or _ENDS_ANYWAY.search(last)) and not (
        _is_a_bare_mark(last) or _TRAILS_OFF.search(last)
    )
    if is_whole or not earlier or len(last) > LONGEST_STUB:
        return text
    return re.sub(r"\n\d+\.$", "", text[:start].rstrip()).rstrip()  # an item's number goes with it


def well_ended(text: str, *, cut_off: bool) -> str:
    """A small model may stop anywhere. If half a sentence is all there is, it loses only the words left hanging."""
    if not re.search(r"\w", text) and not _ENDS_ANYWAY.search(text.strip('*"')):
        return ""
    *earlier, (start, _) = sentence_spans(text)
    last = text[start:]
    is_hanging = _UNENDED.search(last) or (open_marks(text) and _DANGLING.search(last))
    if _TRAILS_OFF.search(last) and not earlier:
        return ""
    if cut_off or is_hanging or _is_a_bare_mark(last) or _TRAILS_OFF.search(last):
        if (shorter := without_its_stub(text)) != text or is_finished(last) or _ENDS_ANYWAY.search(last):
            return shorter
        return full_stop(_DANGLING.sub("", text))
    return text if is_finished(last) or _ENDS_ANYWAY.search(last) or _NO_PROSE.search(last) else full_stop(text)


def _is_a_bare_mark(sentence: str) -> bool:
    return bool(re.fullmatch(r"\d+\.|[-*\"“]+", sentence))
