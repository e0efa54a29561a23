import os
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from bot.app import open_database
from bot.cli import cli
from bot.config.key import keep_secrets_private, with_key
from bot.config.settings import load_config
from bot.errors import UserError
from storage.backends.protocol import backend_for
from storage.cipher import new_key
from storage.errors import StorageError
from tests.bot.commands.test_own_data import every_byte
from tests.storage.test_samples import SAMPLES


@pytest.fixture
def chatted(home):
    """A plain database of an earlier release."""
    home.mkdir()
    shutil.copy(SAMPLES / "0002" / "plain.db", home / "staytrue.db")


@pytest.mark.parametrize("opened_before", [False, True])
def test_after_a_chat_and_then_init_nothing_in_the_data_folder_is_plain(chatted, home, opened_before):
    for line in ("persona list", "db backup") * opened_before:
        assert CliRunner().invoke(cli, line).exit_code == 0
    Path(".env").write_text("TELEGRAM_BOT_TOKEN=1:a")
    CliRunner().invoke(cli, "init")
    with open_database(config := load_config()) as db, db.snapshot() as store:
        assert "Pendulum" in repr(store.personal_data.export("telegram:3"))
    assert (config.tokens, len(config.backups.files())) == ({"telegram": "1:a"}, 1 + opened_before)
    assert b"Pendulum" not in every_byte(home)


def test_going_online_makes_one_private_key_that_the_next_start_finds(caplog):
    made = with_key(load_config())
    assert made.key == with_key(load_config()).key == load_config().key is not None
    assert (Path(".env").stat().st_mode & 0o777, made.key in caplog.text) == (0o600, False)


def test_no_key_is_made_inside_the_data_folder(home, monkeypatch):
    home.mkdir()
    monkeypatch.chdir(home)
    with pytest.raises(UserError, match="in the data folder"):
        with_key(load_config())


def test_no_key_is_made_in_a_container_that_the_database_outlives(monkeypatch):
    monkeypatch.setattr("bot.config.key.CONTAINER_MARKS", [Path()])
    monkeypatch.setattr("bot.config.key._device", lambda folder: folder.name == "home")
    with pytest.raises(UserError, match="go with this container"):
        with_key(load_config())


def test_a_lost_key_is_not_replaced(monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setenv("STAYTRUE_KEY", new_key())
        with open_database(load_config()):
            pass
    CliRunner().invoke(cli, "init")
    with pytest.raises(StorageError, match="Put the key back"), open_database(with_key(load_config())):
        pass


def test_a_database_is_not_upgraded_under_a_running_bot(chatted):
    config = load_config()
    running = backend_for(config.database_url).occupy(alone=False)
    with running, pytest.raises(StorageError, match="Stop it first"), open_database(config):
        pass


@pytest.mark.parametrize(("line", "mode"), [('password = "open-sesame"', 0o600), ("", 0o644)])
def test_files_that_hold_a_secret_are_closed_to_others(line, mode):
    for name, text in ((".env", "TELEGRAM_BOT_TOKEN=1:a"), ("config.toml", f"[engine]\n{line}")):
        Path(name).write_text(text)
        os.chmod(name, 0o644)
    keep_secrets_private(load_config())
    assert [os.stat(name).st_mode & 0o777 for name in (".env", "config.toml")] == [0o600, mode]


@pytest.mark.parametrize("option", ["--host 0.0.0.0", "--host engine.lan", "--cluster 127.0.0.1:9"])
def test_an_engine_that_others_could_reach_needs_a_password(option, monkeypatch):
    monkeypatch.setattr("bot.cli.serve_engine.find_spec", lambda name: None)
    assert "STAYTRUE_ENGINE__PASSWORD" in CliRunner().invoke(cli, f"serve-engine {option}").output
