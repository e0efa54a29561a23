"""Markup as Telegram's entities. Unlike a parse mode, they cannot be malformed, and no text can add a link."""

import re

from markdown_it import MarkdownIt
from telegram import MessageEntity

from bot.platforms.splitting import utf16_length
from engine.code_spans import CODE, FILLER

_PARSER = MarkdownIt("zero").enable(["emphasis", "escape"])
_NO_MARK = re.compile(r"(?<!\\)_|(?<=[A-Za-z\d])\*(?=[A-Za-z\d])|(?<=¯)\\|(?<!\\)\\(?=\n)")
_KINDS = {"em": MessageEntity.ITALIC, "strong": MessageEntity.BOLD}


def with_entities(marked: str) -> tuple[str, list[MessageEntity]]:
    codes = CODE.finditer(marked := marked.replace(FILLER, ""))
    text, starts, entities = "", [], []
    for token in _PARSER.parseInline(_NO_MARK.sub(r"\\\g<0>", CODE.sub(FILLER, marked)))[0].children or ():
        if token.nesting > 0:
            starts.append(utf16_length(text))
        elif token.nesting < 0:
            start = starts.pop()
            entities.append(MessageEntity(_KINDS[token.tag], start, utf16_length(text) - start))
        for place, prose in enumerate(token.content.split(FILLER)):
            if place:
                code, entity = _code(next(codes), utf16_length(text))
                text, entities = text + code, [*entities, entity]
            text += re.sub("@$", "@\u2060", prose)  # or markup could part an @ from its name until it is sent
    return text, sorted(entities, key=lambda entity: entity.offset)


def _code(found: re.Match[str], offset: int) -> tuple[str, MessageEntity]:
    """Telegram pings nobody from within code, so an @ there needs nothing after it."""
    body, language = found[0].strip((found["fence"] or "`")[0]), None
    if found["fence"] and (header := re.match(r"([\w+#-]{1,20})?\n", body)):
        body, language = body[header.end() :], header[1]
    body = body.rstrip().replace("@\u2060", "@") or found[0]
    kind = MessageEntity.PRE if found["fence"] else MessageEntity.CODE
    return body, MessageEntity(kind, offset, utf16_length(body), language=language)
