import logging

from hypothesis import given
from hypothesis import strategies as st

from bot.chat.rate_limit import RateLimit
from bot.ops.logs import configure_logging
from bot.platforms.splitting import split_message, utf16_length

FAMILY = "👨‍👩‍👧"
TEXTS = st.lists(st.sampled_from(["a", "word", " ", "\n", "\n\n", ". ", "🙂", FAMILY, "e\u0301"]), max_size=200).map(
    "".join
)


@given(TEXTS | st.text(), st.integers(2, 80))
def test_splitting_keeps_the_limit_and_loses_only_white_space(text, limit):
    parts = split_message(text, limit)
    assert all(part == part.strip() and 0 < utf16_length(part) <= limit for part in parts)
    assert "".join("".join(parts).split()) == "".join(text.split())
    assert len(parts) <= 1 or utf16_length(text.strip()) > limit


@given(TEXTS, st.integers(12, 80))
def test_splitting_leaves_an_emoji_whole(text, limit):
    assert sum(part.count(FAMILY) for part in split_message(text, limit)) == text.count(FAMILY)


def test_splitting_prefers_a_sentences_end():
    assert split_message("One two three. Four five six.", 22) == ["One two three.", "Four five six."]


def test_the_rate_limit_slides():
    now = 0
    limit, allowed = RateLimit(2, lambda: now), []
    for now in (0, 30, 59, 60, 61, 90):
        allowed.append((now, limit.allow("a")))
    assert [when for when, yes in allowed if yes] == [0, 30, 60, 90]


def test_no_spelling_of_a_token_reaches_the_log(capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    configure_logging(["1:secret"])
    logging.getLogger("telegram").error("GET /bot1%3Asecret", exc_info=ValueError("The token 1:secret was rejected"))
    logged = capsys.readouterr().err
    assert logged.count("[hidden]") == 2
    assert "secret" not in logged
