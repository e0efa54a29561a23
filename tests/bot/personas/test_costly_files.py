"""Small files that could cost gigabytes or minutes, each read in a process with a cap on both."""

import io
import json
import re
import subprocess
import sys
import zipfile

import pytest
from PIL import Image

from tests.bot.personas.test_files import FIELDS, TOML, V2, charx
from tests.conftest import ROOT

pytestmark = pytest.mark.slow

READ_UNDER_CAPS = """
import resource, sys, time
from pathlib import Path
import psutil
from bot.errors import UserError
from bot.personas.files import read_path, write_json
from engine.api import Turn

for kind, cap in (
    (resource.RLIMIT_AS, psutil.Process().memory_info().vms + 200 * 2**20),
    (resource.RLIMIT_CPU, int(time.process_time()) + 4),
):
    resource.setrlimit(kind, (cap, cap))
try:
    persona = read_path(Path(sys.argv[1])).persona
    persona.character(), persona.lore_cued_by([Turn("a" * 8000 + "!")]), write_json(persona)
    print("accepted")
except UserError as error:
    print(error)
"""


def card(**fields):
    return json.dumps(V2 | {"data": FIELDS | fields}).encode()


def with_keys(keys):
    return card(character_book={"entries": [{"keys": [key], "content": "Lore."} for key in keys]})


def thin_png():
    Image.new("1", (1, 39_000_000)).save(out := io.BytesIO(), "PNG")
    return out.getvalue()


FILES = {
    "bzip2.charx": (lambda: charx({"card.json": b" " * 2**28}, zipfile.ZIP_BZIP2), "Deflate"),
    "key.toml": (lambda: f"{TOML}{'a.' * 20_000}a = 1".encode(), "dotted parts"),
    "quoted.toml": (lambda: (TOML + "[" + "'a' . " * 20_000 + "a]").encode(), "dotted parts"),
    "tables.toml": (lambda: "".join(f"k{n}{'.a' * 14} = 1\n" for n in range(40_000)).encode(), "tables"),
    "thin.png": (thin_png, "a side"),
    "nickname.json": (lambda: card(nickname="n" * 100_000), "nickname"),
    "entry.json": (lambda: card(character_book={"entries": [{"content": "Long. " * 38_000}]}), "entry 1.*longer"),
    "slow_keys.json": (lambda: with_keys(f"/(a|aa)+{n}?$/" for n in range(2000)), "accepted"),
    "huge_keys.json": (lambda: with_keys(["/((a{999}){999}){999}/", f"/{'(' * 40}a{')+' * 40}/"]), "accepted"),
    "brackets.json": (lambda: card(description="[a(" * 60_000, first_mes="{{" * 9000), "accepted"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
@pytest.mark.parametrize("name", FILES)
def test_it_is_refused_or_read_cheaply(name, tmp_path):
    make, outcome = FILES[name]
    (tmp_path / name).write_bytes(make())
    command = [sys.executable, "-c", READ_UNDER_CAPS, tmp_path / name]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert re.search(outcome, done.stdout), done.stderr or done.returncode
