import json

import pytest

from bot.personas.files import read_file, read_lorebook
from bot.personas.model import Persona
from engine.api import Turn, alternating
from tests.bot.personas.test_files import from_card


def with_lore(*entries, **book):
    return from_card(first_mes="Hi.", character_book={"entries": list(entries), **book})


def fires(entry, *messages, **book):
    return bool(with_lore({"content": "Lore."} | entry, **book).lore_cued_by(alternating(messages)))


@pytest.mark.parametrize(
    ("logic", "expected"),
    [(0, [False, True, True]), (1, [True, True, False]), (2, [True, False, False]), (3, [False, False, True])],
)
def test_secondary_keys_follow_their_logic_in_a_card_and_in_world_info(logic, expected):
    messages = ("The war.", "The war up north.", "The war up north in winter.")
    entry = {"keys": ["war"], "secondary_keys": ["north", "winter"], "selective": True}
    assert [fires(entry | {"extensions": {"selectiveLogic": logic}}, one) for one in messages] == expected
    world = {"key": ["war"], "keysecondary": ["north", "winter"], "selectiveLogic": logic, "content": "Lore."}
    book = read_lorebook("w.json", json.dumps({"entries": {"0": world}}).encode())
    persona = book.added_to(Persona(name="Ada", facts=["I read."]))
    assert [bool(persona.lore_cued_by([Turn(one)])) for one in messages] == expected


@pytest.mark.parametrize(
    ("entry", "hit", "miss"),
    [
        ({"keys": "cat, feline"}, "CATS!", "A catalogue."),
        ({"keys": ["cat"], "extensions": {"match_whole_words": False}}, "A catalogue.", "A dog."),
        ({"keys": ["Vell"], "extensions": {"case_sensitive": True}}, "To Vell.", "To vell."),
        ({"keys": ["Vell"], "case_sensitive": True, "extensions": {"case_sensitive": None}}, "Vell's", "vell"),
        ({"keys": ["白塔"]}, "白塔明天开吗？", "白色的塔"),
        ({"keys": ["서울"]}, "서울에 가요", "부산에 가요"),
        ({"keys": ["café"]}, "我们去cafe\u0301吧", "A caféine."),
        ({"keys": ["{{char}}'s hive"]}, "Is that Mara’s  hive?", "A hive."),
        ({"keys": ["/gr[ae]y wol(f|ves)/i"]}, "Grey wolves!", "Grey wool."),
        ({"keys": ["sea.?wall"], "use_regex": True}, "The Seawall.", "The wall."),
        ({"keys": ["Mr. Pym"], "use_regex": True, "extensions": {"selectiveLogic": 0}}, "Mr. Pym", "Mrs Pym"),
        ({"keys": ["war"], "secondary_keys": ["north"], "selective": False}, "War.", "North."),
        ({"keys": ["war"], "content": "@@exclude_keys tug, star\nLore."}, "A war.", "Tug of war."),
        ({"keys": ["war"], "content": "@@other\n@@@additional_keys old\nLore."}, "The old war.", "A war."),
        ({"keys": ["war"], "content": "@@scan_depth 1\n@@@dont_activate\nLore."}, "A war.", "Peace."),
    ],
)
def test_keys(entry, hit, miss):
    assert (fires(entry, hit), fires(entry, miss)) == (True, False)


@pytest.mark.parametrize(
    ("entry", "book", "expected"),
    [
        ({}, {}, [True, True, False, False]),
        ({}, {"scan_depth": 3}, [True, True, True, False]),
        ({"extensions": {"scan_depth": 1}}, {"scan_depth": 3}, [True, False, False, False]),
        ({"content": "@@scan_depth 0\nLore."}, {}, [False] * 4),
        ({"content": "@@keep_activate_after_match\nLore."}, {}, [True] * 4),
        ({"content": "@@dont_activate_after_match\nLore."}, {}, [True, False, False, False]),
        ({"content": "@@activate_only_after 2\nLore.", "constant": True}, {}, [False, False, False, True]),
        ({"content": "@@activate_only_every 2\nLore.", "constant": True}, {}, [True, False, False, True]),
        ({"content": "@@dont_activate\nLore."}, {}, [False] * 4),
        ({"enabled": False}, {}, [False] * 4),
    ],
)
def test_as_a_key_recedes_into_the_history(entry, book, expected):
    assert [fires({"keys": ["war"]} | entry, "War.", *["So."] * later, **book) for later in range(4)] == expected


def test_constant_entries_stand_keyless_ones_are_found_by_meaning_and_decorators_are_no_text():
    persona = with_lore(
        {"keys": ["war"], "content": "@@depth 4\n\n{{char}} trusts {{user}}.", "constant": True},
        {"keys": ["x"], "content": "@@activate\nForced.", "insertion_order": 200},
        {"content": "Off.", "constant": True, "enabled": False},
        {"keys": None, "content": "Loose."},
        {"keys": ["y"], "content": "Keyed."},
    )
    assert persona.character().prose.lore == ("Forced.", "Mara trusts the user.")
    assert (persona.character().lore, persona.lore_cued_by([Turn("War.")])) == (("Loose.",), ())


def test_a_budget_drops_whole_entries_by_priority_and_order_places_the_rest():
    entries = [
        {"keys": ["war"], "content": letter * 40, "insertion_order": order, "priority": priority}
        for letter, order, priority in (("a", 1, 9), ("b", 3, 1), ("c", 2, 5))
    ]
    for budget, letters in ((None, "bca"), (25, "ca"), (5, "a")):
        fired = with_lore(*entries, token_budget=budget).lore_cued_by([Turn("War.")])
        assert fired == tuple(letter * 40 for letter in letters)


def test_one_entry_fires_another_only_in_a_recursive_book():
    entries = {"keys": ["war"], "content": "Vell fell."}, {"keys": ["Vell"], "content": "A city."}
    fired = [with_lore(*entries, recursive_scanning=flag).lore_cued_by([Turn("War.")]) for flag in (False, True)]
    assert fired == [("Vell fell.",), ("Vell fell.", "A city.")]


def test_an_entry_for_one_greeting_follows_the_choice():
    entries = [{"constant": True, "content": f"@@is_greeting {number}\nScene {number}."} for number in range(2)]
    persona = from_card(first_mes="One.", alternate_greetings=["Two."], character_book={"entries": entries})
    fired = [one.lore_cued_by([Turn("Hi.")]) for one in (persona, persona.with_greeting(1))]
    assert fired == [("Scene 0.",), ("Scene 1.",)]


def test_random_in_fired_lore_is_drawn_each_turn_and_the_user_can_be_a_key():
    toml = b'name = "A"\nfacts = ["I am."]\n[[lore]]\nkeys = ["{{user}}"]\ncontent = "{{random:a,b}}{{pick:c,d}}"'
    persona = read_file("a.toml", toml).persona
    assert {persona.lore_cued_by([Turn(f"Kit {n}", author="Kit")]) for n in range(20)} == {("ac",), ("bc",)}


@pytest.mark.parametrize(
    ("typed", "keys"),
    [
        ('"guild, hall"', ("guild", "hall")),
        (r'"/a{1,2}/i\nguild,hall "', ("/a{1,2}/i", "guild", "hall")),
        ('["guild, hall"]', ("guild, hall",)),
    ],
)
def test_keys_in_one_text_are_parted_by_commas(typed, keys):
    text = f'name = "Ada"\nfacts = ["I read."]\n[[lore]]\ncontent = "Lore."\nkeys = {typed}\nsecondary_keys = {typed}'
    (entry,) = read_file("ada.toml", text.encode()).persona.lore
    assert entry.keys == entry.secondary_keys == keys


@pytest.mark.parametrize(
    "book",
    [
        {"kind": "memory", "entries": [{"name": "Kiln", "entry": "It is cold.", "keywords": ["kiln", "oven"]}]},
        {"lorebookVersion": 6, "entries": [{"displayName": "Kiln", "text": "It is cold.", "keys": ["kiln", "oven"]}]},
        {"type": "risu", "data": [{"comment": "Kiln", "content": "It is cold.", "key": "kiln, oven", "secondkey": ""}]},
    ],
    ids=["Agnai", "NovelAI", "Risu"],
)
def test_other_apps_lorebooks(book):
    (entry,) = read_lorebook("a.lorebook", json.dumps(book).encode()).entries
    assert (entry.name, entry.content, entry.keys, entry.constant) == ("Kiln", "It is cold.", ("kiln", "oven"), False)
