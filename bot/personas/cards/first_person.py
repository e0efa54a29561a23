"""Facts without a writer: the card's own words, in the first person only where that takes no grammar."""

import re
from collections.abc import Sequence

from bot.personas.model import MAX_FACT_CHARACTERS
from bot.personas.names import name_pattern
from engine.reader.claims import swap_persons
from engine.text import fold, full_stop, sentence_case, with_names

MOST_FACTS = 40


def quoted_facts(statements: Sequence[str], name: str) -> list[str]:
    """Only in a card that says so is "you" the character. In any other it is the user, and gives no fact."""
    is_addressed = any(re.match(rf"You(?: are|'re|’re) {name_pattern(name)}", one) for one in statements)
    facts: list[str] = []
    for statement in statements:
        own = re.sub(rf"^{name_pattern(name)}['’]s (?=[\w ]{{1,30}}:)", "", statement)
        if len(own) >= MAX_FACT_CHARACTERS - 10 or "?" in own or len(facts) == MOST_FACTS:
            continue
        if not re.search(r"\byour?\b", own, re.IGNORECASE):
            facts.append(own[0].upper() + own[1:])
        elif is_addressed and not re.search(r"\byou\b", own[1:], re.IGNORECASE):  # a later one may be "I" or "me"
            swapped = swap_persons(fold(own))
            facts.append(sentence_case(with_names(swapped, [f"I am {name}", swap_persons(own), own])))
    return list(map(full_stop, facts)) or [f"My name is {name}."]
