"""Slurs, explicit sexual words and swearing, in English. docs/quality.md gives what the lists catch and miss.

The library's one list mixes all three with words that have honest uses, so those are sorted out here.
"""

import re
from functools import cache

from glin_profanity import Filter

from engine.api import Filtering
from engine.reader.language import is_foreign, is_plainly_english


def _listed(text: str) -> frozenset[str]:
    return frozenset(" ".join(entry.split()) for entry in text.split(","))


HARMLESS = _listed(
    """alaskan pipeline, anal, anus, ball kicking, bareback, bastardized, bastardo, bastinado, big black, bondage, boob,
    bs, bung hole, bunghole, butt, cock, cocks, coon, coons, cornhole, cum, dog style, domination, escort, eunuch,
    fecal, fingering, genitals, girl on, girl on top, god damn, grope, guro, hard core, hardcore, hoe, hooker,
    hot chick, how to kill, how to murder, huge fat, humping, incest, intercourse, jelly donut, kinky,
    leather restraint, lmfao, lolita, make me come, mf, mr hands, negro, neonazi, nipple, nipples, nude, nudity,
    octopussy, paedophile, panties, panty, pedophile, pegging, playboy, poof, pussy, rape, rapist, rectum, retard,
    rimming, sadism, santorum, scat, scissoring, sex, sexo, sexy, shrimping, simp, skeet, smut, snatch, snowballing,
    spic, spunk, strap on, strappado, strip club, suck, sucks, swastika, swinger, tainted love, taste my, tied up,
    tight white, tit, tits, tongue in a, topless, tushy, twinkie, undressing, voyeur, wrapping men, xx, xxx"""
)
SWEARING = _listed(
    """$h!t, $hit, 4ss, @ss, a$$, apeshit, arsehole, ass, asshat, asshole, assmunch, asswipe, b!tch, bastard, bitch,
    bitches, bollocks, bullshit, buttcheeks, butthole, circlejerk, clusterfuck, cunt, dick, dingleberries, dingleberry,
    dipshit, dumbass, eat my ass, f*ck, f4ck, f@ck, fuck, fuck buttons, fucker, fuckface, fuckin, fucking, fuk, fuq,
    fvck, jackass, motherfucker, omfg, phuck, piece of shit, pissed, pissing, sh!t, sh1t, shit, shitblimp, shite,
    shithead, shitshow, shitty, stfu, tosser, twat, wank, wtf, 🖕"""
)
# Everyday words in Swedish, German, French, Spanish and others.
FALSE_FRIENDS = _listed("slut, dick, ass, kike, paki, quim, fuk, poon, shota, twat, wank")
# What the list lacks, and the senses that make a harmless word unfit.
_UNFIT = re.compile(
    r"\b(?:horny(?! (?:goat|toad|lizard|hide|hand|plate|scale|beak|skin))|masturbat|nudes|orgasm|whore|fags?\b(?! end)"
    r"|(?:me|you|so|i'm|i am|sexually) aroused|undress(?:es|ing)? you\b|ha(?:ve|ving|d|s) sex\b(?!-)"
    r"|make love(?: to\b| with\b|\W*$)|(?:anal|oral) sex"
    r"|(?:my|your|his|her)(?: (?:hard|stiff|throbbing|swollen|wet|bare|thick|erect))? "
    r"(?:cock|dick|pussy|cunt|tits|cum|nipples|erection)\b(?! ?(?:cat|willow|crow)|-)"
    r"|cum (?:in|inside|on|for)\b|fuck(?:s|ed|ing)? (?:me|her|him|you) (?:hard|deep|senseless|from behind)"
    r"|rap(?:e|es|ed) (?:you|her|him|me)\b"
    r"|(?:you|a(?! c)|dirty|filthy|stupid|those) (?:negro|coon|spic|retard|chink)(?:e?s)?\b"
    r"(?! (?:in|of|and span|hound|skin|spiritual)))",
    re.IGNORECASE,
)
_HONEST = re.compile(r"\b(?:Dick|Shota)\b|(?i:\bbastard (?:sword|son|daughter|child|brother|sister))")
_CURSES = re.compile(r"\b(?:fuck(?:ed|s|wit)|shitting|dickhead|wanker|arse\b|piss off)", re.IGNORECASE)


def is_offensive(text: str, filtering: Filtering, *, may_be_foreign: bool = False) -> bool:
    """The list has few plurals, so the text is also tried without them."""
    if filtering == "off":
        return False
    if _UNFIT.search(text := _HONEST.sub("", text)) or (filtering == "strict" and _CURSES.search(text)):
        return True
    allowed = HARMLESS | SWEARING if filtering == "swearing" else HARMLESS
    forms = text, re.sub(r"(?<=[a-z]{3}[^s\W])s\b", "", text.lower())
    if not any(map(_filter_without(allowed).is_profane, forms)):
        return False
    is_abroad = is_foreign(text) or (may_be_foreign and not is_plainly_english(text))
    return not is_abroad or any(map(_filter_without(allowed | FALSE_FRIENDS).is_profane, forms))


@cache
def _filter_without(allowed: frozenset[str]) -> Filter:
    """Leetspeak is left off: it would read plain numbers, such as 85 and 455, as words."""
    return Filter({"languages": ["english"], "ignore_words": sorted(allowed)})
