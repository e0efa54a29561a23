"""Cards' clock macros, in the forms that SillyTavern gives them in English."""

import re
from datetime import datetime

from engine.text import sentence_spans

MACROS = ("time", "date", "weekday", "isotime", "isodate", "idle_duration", "idleduration")
_MACRO = re.compile(rf"\{{\{{({'|'.join(MACROS)})\}}\}}")


def with_clock(text: str, now: datetime, idle: str = "a moment") -> str:
    """`text` has been through `fill_placeholders`, which leaves these in one spelling."""
    if "{{" not in text:
        return text
    time = f"{now.hour % 12 or 12}:{now:%M} {'AM' if now.hour < 12 else 'PM'}"
    values = time, f"{now:%B} {now.day}, {now.year}", f"{now:%A}", f"{now:%H:%M}", f"{now:%Y-%m-%d}", idle, idle
    return _MACRO.sub(lambda macro: values[MACROS.index(macro[1])], text)


def apart_from_clock(text: str) -> tuple[str, list[str]]:
    """The text without its sentences that tell the time, and those. They belong at the prompt's end."""
    spans = [span for span in sentence_spans(text) if _MACRO.search(text, *span)] if _MACRO.search(text) else []
    ends = [0, *(place for span in spans for place in span), len(text)]
    kept = "".join(text[start:end] for start, end in zip(ends[::2], ends[1::2], strict=True))
    return kept.strip(), [text[start:end] for start, end in spans]
