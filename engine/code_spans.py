"""Finds the code in Markdown. Nothing in it is a sentence, a mark or a tag."""

import re

# As on Discord, a fence of backticks may open in mid-line. One that is never closed runs to the end.
_CODE = r"(?<!\\)(?:(?P<fence>`{3,}|^~{3,})(?:.*?(?P<end>(?P=fence)`*)|.*)|``[^\n]{1,999}?``|`[^`\n]+`)"
CODE = re.compile(_CODE, re.DOTALL | re.MULTILINE)
_OR_BEGUN = re.compile(rf"{_CODE}|`[^\n]*\Z", re.DOTALL | re.MULTILINE)
FILLER = "\ufffc"


def masked(text: str, *, growing: bool = False) -> str:
    """Of the same length, with `FILLER` in place of code. In a `growing` text, a lone backtick may open some."""
    return (_OR_BEGUN if growing else CODE).sub(lambda code: FILLER * len(code[0]), text)


def without_code(text: str) -> str:
    return CODE.sub(" ", text)


def open_fence(text: str) -> str:
    """The first line of a block that `text` leaves open, as far as it is the fence and a language."""
    last = next((code for code in CODE.finditer(text) if code["fence"] and not code["end"]), None)
    language = last and re.match(r"[\w+#-]{1,20}(?=\n)", text[last.end("fence") :])
    return last["fence"] + (language[0] if language else "") if last else ""


def fence_closed(text: str) -> str:
    return f"{text}\n{re.sub('[^`~]', '', fence)}" if (fence := open_fence(text)) else text


def replace_outside_code(pattern: str, new: str, text: str) -> str:
    pieces, start = list[str](), 0
    for found in re.finditer(pattern, masked(text)):
        pieces += text[start : found.start()], new
        start = found.end()
    return "".join([*pieces, text[start:]])
