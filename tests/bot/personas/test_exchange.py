"""Round trips through other apps, which read and write only a card's own fields."""

import base64
import io
import json

from PIL import Image

from bot.personas.files import read_file, write_json, write_png, write_toml

ENTRY = {"id": 7, "keys": ["hive"], "content": "It hums.", "enabled": True, "extensions": {"theirs": 1}}
DATA = {
    "name": "Ivo",
    "description": "{{char}} is a beekeeper.\r\nHe sells {{random:wax,honey}} &amp; mead.",
    "personality": "Slow.",
    "first_mes": "Good {{pick:day,night}}, <USER>.",
    "alternate_greetings": ["{{char}} waves."],
    "assets": [{"type": "icon", "name": "main", "uri": "embeded://a.png"}, {"type": "emotion", "uri": "embeded://b"}],
    "character_book": {"name": "Farm", "entries": [ENTRY, ENTRY | {"id": 8, "keys": ["barn"], "enabled": False}]},
}
V3 = {"spec": "chara_card_v3", "spec_version": "3.0", "first_mes": DATA["first_mes"], "data": DATA}


def imported(card):
    return read_file("a.json", json.dumps(card).encode())


def exported(persona):
    return json.loads(write_json(persona).encode())


def test_an_unedited_card_goes_out_as_it_came_with_no_dangling_assets():
    card = exported(imported(V3).persona)
    assert card["spec"] == "chara_card_v3"
    assert [asset["uri"] for asset in card["data"]["assets"]] == ["ccdefault:"]
    for key in ("description", "personality", "first_mes", "alternate_greetings"):
        assert card["data"][key] == DATA[key]
    assert card["data"]["character_book"]["entries"] == DATA["character_book"]["entries"]


def test_a_png_holds_both_versions():
    texts = Image.open(io.BytesIO(write_png(imported(V3).persona, None))).text
    specs = {key: json.loads(base64.b64decode(text))["spec"] for key, text in texts.items()}
    assert specs == {"chara": "chara_card_v2", "ccv3": "chara_card_v3"}


def test_edits_made_here_are_in_the_cards_own_fields_and_come_back():
    persona = imported(V3).persona
    edited = persona.changed(
        greeting="Shoo.",
        description="Ivo is a wasp-keeper.\n\nSlow.",
        facts=["I am forty."],
        style="Gruff.",
        lore=[persona.lore[0].model_copy(update={"content": "It roars."})],
    )
    card = exported(edited)
    data, (entry,) = card["data"], card["data"]["character_book"]["entries"]
    assert card["first_mes"] == data["first_mes"] == "Shoo."
    assert (data["description"], data["personality"]) == ("Ivo is a wasp-keeper.\nI am forty.", "Slow.\nGruff.")
    assert (entry["id"], entry["content"], entry["extensions"]["theirs"]) == (7, "It roars.", 1)
    back = imported(card)
    assert (back.persona.model_dump(exclude={"card"}), back.unread) == (edited.model_dump(exclude={"card"}), False)
    assert exported(back.persona) == card


def test_edits_made_elsewhere_win_and_only_a_new_description_is_read_again():
    card = exported(imported(V3).persona.changed(facts=["I am forty.", "I am tall."]))
    data = card["data"]
    data["first_mes"], data["character_book"]["entries"][0]["content"] = "Oi.", "It is empty."
    data["description"] = data["description"].replace("\nI am tall.", "")
    back = imported(card)
    assert (back.persona.greeting, back.persona.lore[0].content) == ("Oi.", "It is empty.")
    assert (back.persona.facts, back.unread) == (("I am forty.",), False)
    data["description"] = "Ivo is a miller.\nI am forty."
    back = imported(card)
    assert (back.persona.facts, back.unread) == (("Ivo is a miller.", "Slow.", "I am forty."), True)


def test_a_card_that_the_last_release_exported_opens_whole():
    own = {"facts": ["I keep wasps."], "greeting": "Shoo.", "lore": [{"content": "Mine.", "keys": ["hive"]}]}
    file = imported({"spec": "chara_card_v2", "data": DATA | {"extensions": {"staytrue": own}}})
    assert (file.persona.model_dump(mode="json", include=set(own), exclude_defaults=True), file.unread) == (own, False)


def test_half_an_emoji_is_exported_in_every_format():
    persona = imported(V3 | {"data": DATA | {"creator": "\ud83d", "description": "Ivo \ud83d hums."}}).persona
    assert exported(persona)["data"]["creator"] == "\ud83d"
    assert read_file("a.toml", write_toml(persona).encode()).persona == persona
    assert read_file("a.png", write_png(persona, None)).persona.facts == ("Ivo hums.", "Slow.")
