"""Sentences and punctuation of a chat."""

import re
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from itertools import groupby, pairwise

from sentencex import segment

from engine.code_spans import fence_closed, masked

LEAST_REPEATED_WORDS = 3
NAME_WORDS = 4
NEAR_REPEAT_WORDS, NEAR_REPEAT_SHARE = 7, 0.85
# Where a sentence may end. Unlike prose, a chat is checked sentence by sentence within quotes and *actions* too.
_STOP, _WIDE_STOP, _CLOSER = "[.!?…।؟۔]", "[。！？]", '["”)*」』）»]'
_BREAK = re.compile(
    rf"(?:(?<={_STOP})|(?<={_STOP}{_CLOSER})|(?<={_STOP}{_CLOSER}{{2}})) +|\n"
    rf"|(?:(?<={_WIDE_STOP})|(?<={_WIDE_STOP}{_CLOSER}))(?!{_CLOSER}|{_WIDE_STOP})"
)
_AROUND_A_STOP = 24  # characters
# The splitter knows these as Oklahoma, Maine and the like.
_WORDS_IN_A_CHAT = {"no.", "ok.", "oh.", "hi.", "me.", "may.", "miss.", "i.", "ill.", "wash.", "art."}
_TITLES = {"mr.", "mrs.", "ms.", "dr.", "st.", "prof."}  # it would end a sentence within "Dr. Who"
_WORD = re.compile(r"\w+")
_END = re.compile(rf"(?:{_STOP}|{_WIDE_STOP})(?:{_CLOSER}|')*$")
_MARK = re.compile(r'(?<!\\)(?:\*{1,3}|\|\||_+|["“”「」«»()])')
_OPENERS, _CLOSERS = str.maketrans("”」»)", "“「«("), str.maketrans("“「«(", "”」»)")
_LAID_OUT = re.compile(r"^ *(?:[-*•] |\d+[.)](?: |$)|\||\*{0,2}\w+:\*{0,2} )|```", re.MULTILINE)
# One word between asterisks, within a sentence, is only stress.
_ACTION = re.compile(r"(?<![\w*])(?!(?<=\w )\*\w+\*)\*[^\s*][^*]*\*")


def tidy(text: str) -> str:
    """Close up the spaced punctuation of PersonaChat and Blender: "i ' m fine ." becomes "i'm fine."."""
    text = " ".join(text.replace("’", "'").split())
    text = re.sub(r" ([.,!?;:])", r"\1", text)
    return re.sub(r" ' ?(s|m|t|d|re|ve|ll)\b", r"'\1", text)


def fold(text: str) -> str:
    """One spelling for judging and comparing, so that letter case and spacing decide nothing."""
    return tidy(text).lower()


def sentences(text: str) -> list[str]:
    breaks = [found.end() for found in _BREAK.finditer(masked(text)) if not _is_abbreviation(text, found)]
    return [part for start, end in pairwise([0, *breaks, len(text)]) if (part := text[start:end].strip())]


def _is_abbreviation(text: str, space: re.Match[str]) -> bool:
    start, end = space.span()
    last = re.search(r"[^\W\d][\w.]*(?<!\.)\.$", text[max(0, start - _AROUND_A_STOP) : start])
    following = re.match(r"[\"“*(]*(\w+)", text[end : end + _AROUND_A_STOP])
    if not (last and following) or space[0] == "\n" or last[0].lower() in _WORDS_IN_A_CHAT:
        return False
    return last[0].lower() in _TITLES or len(segment("en", f"and {last[0]} {following[1]}")) == 1


def sentence_spans(text: str) -> list[tuple[int, int]]:
    """Where each of `sentences` starts and ends."""
    spans, start = [], 0
    for sentence in sentences(text):
        start = text.index(sentence, start)
        spans.append((start, start := start + len(sentence)))
    return spans


def open_marks(text: str, opened: Iterable[str] = ()) -> list[str]:
    """The marks that are open at the end of `text`, outermost first, given those `opened` before it."""
    opened = list(opened)
    for found in _MARK.finditer(masked(text)):
        mark, (start, end) = found[0].translate(_OPENERS), found.span()
        if mark in opened:
            del opened[opened.index(mark) :]
        elif mark == "***" and {"*", "**"} <= set(opened):
            del opened[min(opened.index("*"), opened.index("**")) :]
        elif mark == found[0] and _opens(mark, text[start - 1 : start], text[end : end + 1]):
            opened.append(mark)
    return opened


def _opens(mark: str, before: str, after: str) -> bool:
    """Unlike those in "3 * 4", "3*4", '6" tall', ":(" and "*.txt"."""
    if mark[0] in "(_":
        return after.isalpha() and not before.isalnum() and before != ":"
    return mark in "「«" or (bool(after.strip()) and not before.isalnum() and (mark, after) != ("*", "."))


def closed(text: str, opened: Iterable[str] = ()) -> str:
    return fence_closed(text) + "".join(reversed(open_marks(text, opened))).translate(_CLOSERS)


def standalone_sentences(text: str) -> list[str]:
    """Each with the marks that it stands within, so that the middle of an action still reads as one."""
    whole, opened = [], list[str]()
    for sentence in sentences(text):
        whole.append("".join(opened) + closed(sentence, opened))
        opened = open_marks(sentence, opened)
    return whole


def without_actions(text: str) -> str:
    return _ACTION.sub("\n", text).strip()


def actions(text: str) -> str:
    return " ".join(_ACTION.findall(text))


def is_finished(sentence: str) -> bool:
    return bool(_END.search(sentence))


def is_laid_out(text: str) -> bool:
    """Whether it holds an item of a list, a row of a table or a block of code."""
    return bool(_LAID_OUT.search(text))


def full_stop(sentence: str) -> str:
    return sentence if is_finished(sentence) else sentence.rstrip(",;:-– ") + "."


def sentence_case(text: str) -> str:
    """Give lower-cased text its capitals back, as far as that needs no knowledge of names."""
    text = re.sub(r"\bi\b(?!\.e\.)", "I", tidy(text))
    return " ".join(sentence[0].upper() + sentence[1:] for sentence in sentences(text))


def with_names(text: str, sources: Iterable[str]) -> str:
    """Capitalise names as `sources` do, but only whole or after the same word: "in May" makes no name of "I may"."""
    for sentence in (one for source in sources for one in sentences(source)):
        for phrase in _names(_WORD.findall(sentence)):
            for found in re.finditer(r"\b(" + r")\W+(".join(phrase) + r")\b", text, re.IGNORECASE):
                for group, word in enumerate(phrase, start=1):
                    if word[0].isupper():
                        text = text[: found.start(group)] + word + text[found.end(group) :]
    return text


def _names(said: list[str]) -> Iterator[list[str]]:
    """Each run of capitalised words after a sentence's first. A run of one comes with the word before it."""
    for is_name, run in groupby(range(1, len(said)), lambda place: said[place][0].isupper() and said[place] != "I"):
        first, *rest = run
        if is_name:
            yield said[first : rest[-1] + 1] if rest else [said[first - 1].lower(), said[first]]


def repeatable(sentence: str) -> str:
    """One spelling for a sentence that should not be said twice. Empty for the likes of "Of course", which may be."""
    said = words(sentence)
    return " ".join(said) if len(said) >= LEAST_REPEATED_WORDS else ""


def is_repeat(sentence: str, said: set[str]) -> bool:
    """`said` is from `own_sentences`. A longer sentence is a repeat with a word or two changed, too."""
    own = repeatable(sentence).split()
    likenesses = (SequenceMatcher(None, own, other.split(), autojunk=False).ratio() for other in said)
    return " ".join(own) in said or (len(own) >= NEAR_REPEAT_WORDS and max(likenesses, default=0) >= NEAR_REPEAT_SHARE)


def own_sentences(turns: Iterable[str]) -> set[str]:
    return {repeatable(sentence) for turn in turns for sentence in sentences(turn)} - {""}


def as_name(name: str) -> str:
    """A display name with nothing that could end a sentence or a quotation around it."""
    return " ".join(re.sub(r"[.:;!?\"“”]", " ", name).split()[:NAME_WORDS])


def words(text: str) -> list[str]:
    return re.findall(r"\w+(?:'\w+)?", fold(text))
