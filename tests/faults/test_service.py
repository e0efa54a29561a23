import os
import pwd
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from bot.config.settings import load_config


@pytest.mark.parametrize("mode", [0o000, 0o755])
def test_the_service_s_user_can_work_from_another_user_s_folder(tmp_path, mode):
    (tmp_path / ".env").touch(0o000)
    with TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        Path(folder, "config.toml").touch()
        Path(folder, ".env").write_text("TELEGRAM_BOT_TOKEN=1:a")
        tmp_path.chmod(mode)
        user = os.geteuid()
        os.seteuid(user or pwd.getpwnam("nobody").pw_uid)
        try:
            configs = load_config(Path(folder, "config.toml")), load_config() if not mode else None
        finally:
            os.seteuid(user)
            tmp_path.chmod(0o700)
    assert configs[0].tokens == {"telegram": "1:a"}


@pytest.fixture(autouse=True)
def _codec_is_loaded():
    """The other user may be unable to read this Python's own files."""
    "".encode("utf-8-sig")
