import base64
import contextlib
import io
import json
import re
import struct
import zipfile
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from bot.errors import UserError
from bot.personas.cards.containers import MAX_CARD_BYTES
from bot.personas.fields import one_line
from bot.personas.files import read_file, read_path, write_json, write_png, write_toml
from bot.personas.lore.entry import LoreEntry
from bot.personas.model import Persona
from bot.personas.outline import read_outline, write_outline
from engine.api import Turn

TOML = 'name = "Zoë"\nfacts = [\n  "I restore clocks.",\n]\n'
FIELDS = {"name": "Mara", "description": "{{char}} keeps bees. She hates rain.", "first_mes": "Hi, <USER>!"}
FACTS = ("Mara keeps bees.", "She hates rain.")  # as they are until an engine reads the card
V2 = {"spec": "chara_card_v2", "spec_version": "2.0", "data": FIELDS}

LINES = st.text(min_size=1, max_size=40).filter(one_line)
PERSONAS = st.builds(
    Persona,
    name=LINES,
    facts=st.lists(LINES, min_size=1, max_size=4),
    style=st.text(max_size=20),
    greeting=st.text(max_size=20),
    alternate_greetings=st.lists(LINES, max_size=2),
    description=st.text(max_size=20),
    lore=st.lists(
        st.builds(
            LoreEntry,
            content=LINES,
            keys=st.lists(LINES, max_size=2),
            secondary_keys=st.lists(LINES, max_size=1),
            logic=st.sampled_from(["and_any", "not_all", "not_any", "and_all"]),
            **dict.fromkeys(("constant", "enabled", "case_sensitive", "whole_words", "recursive"), st.booleans()),
            **dict.fromkeys(("order", "scan_depth"), st.integers(0, 9)),
        ),
        max_size=2,
    ),
)
CARD_TEXT = st.lists(
    st.sampled_from(
        [*'{}[]()":=,+*;.\n ', "{{char}}", "{{User}}", "<BOT>", "<START>", "{{// x}}", "Likes", "she", "Age"]
    ),
).map("".join)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | CARD_TEXT,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["entries", "keys", "content", "staytrue", "facts", "x"]), inner)
    ),
    max_leaves=8,
)


def picture(kind="PNG"):
    Image.new("RGB", (4, 4), "red").save(out := io.BytesIO(), kind)
    return out.getvalue()


def png(*chunks):
    """The chunks go after the image data, as in real files."""
    body = b""
    for kind, key, card in chunks:
        text = base64.b64encode(json.dumps(card).encode())
        data = (
            key + {b"tEXt": b"\0" + text, b"zTXt": b"\0\0" + zlib.compress(text), b"iTXt": b"\0\0\0\0\0" + text}[kind]
        )
        body += struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
    return picture()[:-12] + body + picture()[-12:]


def charx(members, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(out := io.BytesIO(), "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return out.getvalue()


def without_card(persona):
    return persona.model_dump(exclude={"card": True, "lore": {"__all__": {"card_entry"}}})


def from_card(**fields):
    return read_file("card.json", json.dumps(V2 | {"data": {"name": "Mara", **fields}}).encode()).persona


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TOML.replace("\n", "\r\n"),
        TOML.replace("\n", "\r"),
        TOML.replace("name", "Name"),
        TOML.replace("]", '"", " I  restore clocks. "]'),
    ],
)
def test_toml_as_people_save_it(text):
    assert read_file("a.toml", text.encode()).persona == Persona(name="Zoë", facts=["I restore clocks."])


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("v1.json", json.dumps(FIELDS).encode()),
        ("v2.JSON", json.dumps(V2).encode("utf-8-sig")),
        (
            "pyg.json",
            json.dumps(
                dict(zip(("char_name", "char_persona", "char_greeting"), FIELDS.values(), strict=True))
            ).encode(),
        ),
        (
            "ooba.yaml",
            b"name: Mara\r\ngreeting: Hi, <USER>!\r\ncontext: |-\r\n  Mara keeps bees.\r\n  She hates rain.",
        ),
        ("a.png", png((b"tEXt", b"chara", V2))),
        ("b.png", png((b"zTXt", b"Chara", V2))),
        ("c.png", png((b"iTXt", b"ccv3", V2), (b"tEXt", b"chara", FIELDS | {"name": "Old"}))),
        ("d.charx", charx({"card.json": json.dumps(V2), "../../escape": "x"})),
        ("e.jpeg", picture("JPEG") + charx({"card.json": json.dumps(V2)})),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_form_of_card(name, data):
    persona = read_file(name, data).persona
    assert (persona.name, persona.facts, persona.greet("Kit")) == ("Mara", FACTS, "Hi, Kit!")


def with_icon(icon):
    card = V2 | {"data": FIELDS | {"assets": [{"type": "icon", "name": "main", "uri": "embeded://icon/1"}]}}
    return read_file("a.charx", charx({"card.json": json.dumps(card), "icon/1": icon}))


@pytest.mark.parametrize("kind", ["PNG", "AVIF"])
def test_a_charx_brings_its_avatar(kind):
    pixel = Image.open(io.BytesIO(with_icon(picture(kind)).avatar)).getpixel((0, 0))
    assert pixel == pytest.approx((255, 0, 0, 255), abs=8)


def test_an_icon_that_cannot_be_read_is_skipped_and_named():
    file = with_icon(b"<svg/>")
    assert (file.persona.name, file.avatar) == ("Mara", None)
    assert "the avatar" in file.notes[0]


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.toml", TOML.encode("utf-16"), "not UTF-8"),
        ("a.toml", TOML.encode("cp1252"), "not UTF-8"),
        ("a.toml", TOML.replace('"Zoë"', "“Zoë”").encode(), "line 1.*straight quotes"),
        ("a.toml", TOML.replace("facts", "fact").encode(), 'Did you mean "facts"'),
        ("a.toml", b'name = "A"\nfacts = [" "]', "facts: .*at least 1"),
        ("a.toml", f'name = "A"\nfacts = {[str(n) for n in range(2001)]}'.encode(), "at most 2000"),
        ("a.toml", b"a = " + b"[" * 5000, "nested"),
        ("a.png", picture(), "no character card"),
        ("a.png", png((b"tEXt", b"chara", V2))[:-40], "cut off"),
        ("a.png", b"RIFFwebp", "not a PNG"),
        ("a.json", json.dumps(V2).encode()[:-9], "cut off"),
        ("a.json", b'{"name": "left-pad", "description": "Pads.", "version": "1"}', "not a character card"),
        ("a.json", b'{"name": "A",\n "first_mes": "Hi.",\n}', "^(?!.*cut off).*line 3.*stray or missing comma"),
        ("a.json", b'{"name": "A", "tags": [tr', "cut off"),
        ("a.json", b'{"entries": {"0": {"key": ["a"], "content": "B."}}}', "lorebook.*--into NAME"),
        ("a.yaml", rb'name: "\U99999999"', "not valid YAML"),
        ("a.charx", charx({"card.json": "{}"}, zipfile.ZIP_LZMA).replace(b"]", b"?"), "Deflate"),
        ("a.json", b"[1]", "not a character card"),
        ("a.json", b"[" * 100_000, "nested"),
        ("a.yaml", b"a: &a [1, 1, 1]\nb: &b [*b, *b, *b, *a]", "unpacks to more|not valid YAML"),
        (
            "a.yaml",
            b"a0: &a0 [1]\n" + b"".join(b"a%d: &a%d [%s]\n" % (n + 1, n + 1, b"*a%d," % n * 9) for n in range(12)),
            "unpacks to more",
        ),
        ("a.charx", charx({"card.json": " " * (MAX_CARD_BYTES + 9)}), "more than 8 MB"),
        ("a.charx", charx({"other.json": "{}"}), "no card.json"),
        ("a.charx", charx({"card.json": "{}"})[:-9], "cut off"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_its_cause(name, data, cause):
    with pytest.raises(UserError, match=cause):
        read_file(name, data)


@given(PERSONAS)
def test_every_export_reads_back_the_same(persona):
    assert read_file("a.toml", write_toml(persona).encode()).persona == persona
    for name, data in (("a.json", write_json(persona).encode()), ("a.png", write_png(persona, None))):
        file = read_file(name, data)
        assert not file.unread
        assert without_card(file.persona) == without_card(persona)


@given(
    st.dictionaries(
        st.sampled_from(
            ["name", "nickname", "description", "personality", "mes_example", "character_book", "extensions"]
        ),
        JSON,
    )
)
def test_any_card_is_read_without_placeholders_or_refused_with_a_message(fields):
    with contextlib.suppress(UserError):
        persona = from_card(**fields | {"first_mes": "Hi."})
        if not {"name", "nickname", "extensions"} & fields.keys():
            assert not re.search(r"(?i)\{\{(char|user)\}\}|<bot>|<start>", " ".join(persona.facts))


def test_unknown_keys_survive_an_edit_and_every_format():
    card = V2 | {"outer": 1, "data": FIELDS | {"inner": [None], "extensions": {"theirs": {"a": 2}}}}
    edited = read_file("a.json", json.dumps(card).encode()).persona.changed(facts=["I keep wasps."])
    through_toml = read_file("a.toml", write_toml(edited).encode()).persona
    back = read_file("a.png", write_png(through_toml, None)).persona
    exported = json.loads(write_json(back))
    assert back.facts == ("I keep wasps.",)
    assert (exported["outer"], exported["data"]["inner"], exported["data"]["extensions"]["theirs"]) == (
        1,
        [None],
        {"a": 2},
    )
    assert exported["data"]["description"] == f"{FIELDS['description']}\nI keep wasps."


@pytest.mark.parametrize("greeting", ["One.\nTwo.", "One.\n\nI am Ada.", "Hm.\nDescription: tall\n\\Facts: a\\nb", ""])
def test_an_outline_reads_back_the_same(greeting):
    facts = ["I restore clocks.", "Name: it is a secret.", "- 1. A list.", "I ..."]
    persona = Persona(name="Ada", facts=facts, style="Dry.", greeting=greeting)
    assert persona.changed(**read_outline(write_outline(persona))) == persona


@pytest.mark.parametrize(
    ("macro", "text"),
    [
        ("{{random:dawn,dusk}}", "dawn"),
        ("{{Random::dawn, early::dusk}}", "dawn, early"),
        (r"{{pick: one\, two, three}}", "one, two"),
        ("{{pick:{{random:{{char}},x}},y}}", "Mara"),
        ("{{roll:d1}} {{roll:1}} {{roll 3d1+2}}", "1 1 5"),
        ("{{reverse:olleH}}", "Hello"),
        ("a{{// secret, {{char}} }}{{comment: b}}{{7*7}}", "a"),
        ("Fish &amp; chips &#8211; Q&notes", "Fish & chips \u2013 Q&notes"),
        ("{{ open", "{{ open"),
    ],
)
def test_macros_and_entities_are_replaced_in_greeting_prose_and_facts(macro, text):
    persona = from_card(description=f"X {macro}.", first_mes=f"X {macro}.")
    assert persona.greet("Kit") == persona.character().prose.description == persona.facts[0] == f"X {text}."


def test_a_roll_is_the_same_when_shown_and_when_stored():
    persona = Persona(name="Ada", facts=["I gamble."], greeting="{{roll:d1000000}}")
    assert persona.greet(r"\*Kit\*") == persona.greet("*Kit*")
    assert 1 < int(persona.greet("Kit")) <= 1_000_000


def test_dots_in_text_are_no_dotted_key():
    text = f'{TOML}description = """\n{"No. " * 50}"""\nstyle = "{"a." * 50}" # {"b." * 50}\n'
    assert read_file("a.toml", text.encode()).persona.style == "a." * 50


def test_what_is_not_used_is_named():
    entries = [{"keys": ["/(/"], "content": "@@depth 4\nA.", "extensions": {"sticky": 2}}]
    more = {"description": "It is {{getvar::x}}.", "creator_notes": "Hi.", "character_book": {"entries": entries}}
    (note,) = read_file("a.json", json.dumps(V2 | {"data": FIELDS | more}).encode()).notes
    assert all(part in note for part in ("creator notes", "{{getvar}}", "sticky", "@@depth", "/(/"))
    assert read_file("a.json", json.dumps(V2).encode()).notes == ()


def test_the_real_cards(data):
    seraphina = read_path(data / "cards" / "Seraphina_v2_and_ccv3.png")
    assert b"chara" not in seraphina.avatar
    (entry, *_) = seraphina.persona.lore_cued_by([Turn("What is Eldoria?")])
    assert entry.startswith('User: "What is Eldoria?"')
    assert entry.endswith("clasping your hand.*")
    as_yaml, as_json = (
        read_path(data / "cards" / name) for name in ("ooba_Example.yaml", "ooba_Example_pygmalion.json")
    )
    assert len(as_yaml.persona.facts) == len(as_json.persona.facts) == 1  # the rest is dialogue


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("Greeting: Hi.\nI fly.\n- Also swim.", {"greeting": "Hi.", "facts": "I fly.\nAlso swim."}),
        ("greeting : Hi.\n\nSit.\nFACTS:\n1. I fly.", {"greeting": "Hi.\n\nSit.", "facts": "I fly."}),
        ("Facts:\nI fly.\nDescription: Tall.\nThin.", {"description": "Tall.\nThin.", "facts": "I fly."}),
        ("Name: Ada\nI fly.\nScenario: A shop.", {"name": "Ada", "scenario": "A shop.", "facts": "I fly."}),
        ("Description: Tall.", {"description": "Tall."}),
    ],
)
def test_each_line_of_an_outline_goes_where_its_label_says(text, fields):
    assert read_outline(text) == fields


@pytest.mark.parametrize(
    "text", ["Greeting: Hi.\n\nI am Ada.", "Greeting: Hi.\nSit down.", "Description: Tall.\nI fly.", "Name: A\nName: B"]
)
def test_an_outline_that_could_mean_two_things_is_refused(text):
    with pytest.raises(UserError, match=r"Facts:|twice"):
        read_outline(text)
