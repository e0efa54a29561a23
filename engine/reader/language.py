"""Which language a text is in."""

from collections.abc import Collection
from functools import cache

from py3langid.langid import MODEL_FILE, LanguageIdentifier

# A few Latin words are too little to tell by, and in an English-only bot they are nearly always English.
LEAST_WORDS = 4
MOST_ENGLISH_PROBABILITY, LIKELY_ENGLISH_PROBABILITY = 0.001, 0.09
ENGLISH_ODDS, COUSIN_SHARE = 3.0, 0.01


def is_foreign(text: str, known: Collection[str] = ("en",)) -> bool:
    """The `known` languages are written in Latin letters."""
    letters = [character for character in text if character.isalpha()]
    if sum(not letter.isascii() for letter in letters) > len(letters) / 2:
        return True
    if len(text.split()) < LEAST_WORDS:
        return False
    chances = dict(_identifier().rank(text.lower()))
    return bool(sum(chances[language] for language in known) < MOST_ENGLISH_PROBABILITY)


def is_plainly_english(text: str) -> bool:
    return _english(text) >= LIKELY_ENGLISH_PROBABILITY


def likeliest(text: str, languages: Collection[str]) -> str:
    """One of `languages`, or else "en". A few words are often taken for a related language's, so it need not lead."""
    chances = dict(_identifier().rank(text.lower()))
    chances["en"] *= ENGLISH_ODDS
    best = max(("en", *languages), key=chances.__getitem__)
    return best if chances[best] >= max(chances.values()) * COUSIN_SHARE else "en"


def _english(text: str) -> float:
    return float(dict(_identifier().rank(text.lower()))["en"])


@cache
def _identifier() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
