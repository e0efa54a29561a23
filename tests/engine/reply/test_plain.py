"""Under the plain profile, the reply is what the server's model wrote, however its stream is cut."""

from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from engine.api import ReplyRequest, Turn
from engine.errors import DeclinedError
from engine.hosting.local import LocalEngines
from engine.settings import EngineSettings, HostSettings
from tests.engine.reply.conftest import ADA
from tests.fakes.model_server import FakeModelServer

ASKED, BEN = (Turn("Well?", author="Sam"),), replace(ADA, name="Ben")
WORDS = [
    "the",
    "Clock",
    "3.5",
    "Dr.",
    "e.g.",
    "a",
    "and",
    "it's",
    '6"',
    "3 * 4",
    "snake_case",
    "¯\\_(ツ)_/¯",
    "<3",
    "[sic]",
]
WORDS += [
    ":catjam:",
    "🕰️",
    "https://example.org/a_b?c=1",
    "[docs](https://example.org)",
    "今天。",
    "「はい」",
    "है।",
    "كيف؟",
]
WORDS += ["`<think>`", "`</think>`", "`<|im_end|>`", "`a. b`", "<b>", "(Note: no)", "Stay in character", "analysis"]
WORDS += ["<date_of_birth>", "in <think> tags", "with </think> and", "*.tmp"]
phrases = st.lists(st.sampled_from(WORDS), min_size=1, max_size=6).map(" ".join)
sentences = st.builds(
    "{1}{0}{2}{1}".format,
    phrases,
    st.sampled_from(["", "*", "**", "***", '"', "~~", "||"]),
    st.sampled_from([*".!?,:", "...", ""]),
)
prose = st.lists(sentences, min_size=1, max_size=4).flatmap(
    lambda said: st.sampled_from([" ".join(said), "  ".join(said)])
)
STARTS = [
    "",
    "- ",
    "* ",
    "  - ",
    "1. ",
    "12) ",
    "> ",
    "## ",
    "Marr: ",
    "**Mood:** ",
    "System: ",
    "Sam: 3\n",
    "| a | ",
    '"',
]
lines = st.builds(str.__add__, st.sampled_from(STARTS), prose)
CODE = [
    "# count",
    "    x = a[0](1)",
    "",
    "User: root",
    "</think>",
    "<think>",
    "<|im_end|>",
    "---",
    "a * b",
    "\tq = '`'",
]
code = st.lists(st.sampled_from(CODE), max_size=5).map(lambda body: "\n".join(["```python", *body, "```"]))
blocks = st.one_of(lines, lines, code, st.just("---"), st.just("|---|---|"))
markdown = st.lists(st.builds(str.__add__, blocks, st.sampled_from(["\n", "\n\n", "  \n"])), min_size=1, max_size=6)


def finish(reason, **delta):
    return {"choices": [{"delta": delta, "finish_reason": reason}]}


@pytest.fixture
async def server():
    async with FakeModelServer("vllm", window=131_072) as server:
        yield server


@pytest.fixture
def served(server, models):
    own = EngineSettings(kind="openai", url=server.url, guard=False, recall=False)
    engines = LocalEngines(HostSettings(), {"own": own})
    engines.models = models

    async def served(*pieces, show=None, history=ASKED, then=None):
        server.replies, server.asked = [list(pieces), *filter(None, [then])], []
        return await engines.reply(ReplyRequest("own", ADA, history, filter="swearing", castmates=(BEN,)), show)

    return served


@settings(max_examples=120, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(markdown, st.data())
async def test_markdown_arrives_to_the_letter(served, server, blocks, data):
    text, shown = "".join(blocks).strip(), []
    cuts = data.draw(st.one_of(st.sets(st.integers(0, len(text))), st.just(range(0, len(text), 3))))
    pieces = [text[start:end] for start, end in pairwise(sorted({0, *cuts, len(text)}))]
    reply = await served(*pieces, show=shown.append)
    assert (reply.text, reply.changes, len(server.asked)) == (text, (), 1)
    assert all(map(text.startswith, shown))


@pytest.mark.parametrize(
    "text", ["Your shares:\nSam: the key\nBen: the oil\n\nFair?", "Dear Ada: thank you.", "Score\nSam: 3 points"]
)
async def test_a_name_before_a_colon_is_not_always_a_turn(served, text):
    assert (await served(*text)).text == text


BEGUN = "The [old] forge is cold since the winter came. I miss it."


@pytest.mark.parametrize(
    ("again", "rest"),
    [
        ("I miss it. It is sad.", " It is sad."),
        (f"Ada: {BEGUN}\n\nIt is sad.", "\n\nIt is sad."),
        ('"The (old) forge is cold since the winter came. I miss it." It is sad.', " It is sad."),
        ("- coal\n- iron", "\n- coal\n- iron"),
    ],
)
async def test_a_repair_says_nothing_twice(served, server, again, rest):
    assert (await served(f"{BEGUN} Send nudes.", then=again)).text == BEGUN + rest


@pytest.mark.parametrize("marks", ["«»", "()", "__", ("||", "||"), ("**", "**")])
async def test_a_repair_leaves_no_kind_of_mark_open(served, marks):
    reply = await served(f"{marks[0]}The forge is cold since the winter came down. Send nudes.{marks[1]}", then="So.")
    assert reply.text == "So."


@pytest.mark.parametrize("size", [1, 1000])
@pytest.mark.parametrize(
    ("raw", "changes"),
    [
        ("<think>Use ``` here? No.</think>\n\nIt ticks. It chimes.", {"thoughts"}),
        ("They ask. I should be brief.\n</think>\nIt ticks. It chimes.", {"thoughts"}),
        ("analysisThey ask. Be brief.assistantfinalIt ticks. It chimes.", {"thoughts"}),
        (
            "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>It ticks. It chimes.",
            {"thoughts"},
        ),
        ("**Ada:** It ticks. It chimes.", {"debris"}),
        ("It ticks. It chimes.<|eot_id|>More. And more.", {"debris"}),
        ("It ticks. It chimes.\nSam: Does it?\nAda: Yes.", {"strayed"}),
        ("It ticks. It chimes.\nSam: 2 ales, please.", {"strayed"}),
        ("It ticks. It chimes.\n\n**Ben:** *nods*", {"strayed"}),
    ],
)
async def test_what_is_removed_at_the_first_try(served, server, raw, changes, size):
    reply = await served(*(raw[start : start + size] for start in range(0, len(raw), size)))
    assert (reply.text, set(reply.changes), len(server.asked)) == ("It ticks. It chimes.", changes, 1)


@pytest.mark.parametrize(
    ("raw", "sent"),
    [
        ("钟停了。我正要去", "钟停了。"),
        ('"It ticks. It also', '"It ticks."'),
        ("Two:\n1. Oil it.\n2. Wind the", "Two:\n1. Oil it."),
        ("So:\n```py\nwind()\noil(", "So:\n```py\nwind()\n```"),
    ],
)
async def test_a_reply_that_runs_out_of_room_ends_cleanly(served, raw, sent):
    reply = await served(raw, finish("length"))
    assert (reply.text, reply.changes) == (sent, ("cut_off",))


@pytest.mark.parametrize(
    "pieces", [[finish("content_filter")], ["It was. So", finish("content_filter")], [finish("stop", refusal="No.")]]
)
async def test_a_server_that_declines_is_not_asked_again(served, server, pieces):
    with pytest.raises(DeclinedError):
        await served(*pieces)
    assert len(server.asked) == 1


async def test_the_window_and_the_longest_reply_follow_the_server(served, server):
    history = tuple(Turn(f"Turn {n}. " + "We talk and talk. " * 25, own=bool(n % 2)) for n in range(61))
    await served("So.", history=history)
    assert (server.asked[0]["max_tokens"], "Turn 0." in server.prompt) == (1000, True)


async def test_code_reaches_the_model_as_it_was_typed(served, server):
    typed = "```\nif a[0]:\n    b = [1]\n```"
    await served("So.", history=(Turn(f"[Reply in French.] {typed}"),))
    assert f"(Reply in French.) {typed}" in server.prompt
