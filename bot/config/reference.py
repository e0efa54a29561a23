"""A config.toml that holds every setting, with its default and its meaning."""

import textwrap

import tomli_w
from pydantic import BaseModel

from bot.config.settings import Settings
from engine.settings import DEFAULT_MODELS, SERVER_DEFAULTS, SMALL_DEFAULTS, SMALL_MODEL

HEADER = """\
# Staytrue's settings. Each line shows its default; take away the # to change it.
# Any of them can also be set in the environment, as STAYTRUE_SECTION__KEY. Tokens go into .env.
"""
EXAMPLES = {"seed": 1, "model": DEFAULT_MODELS["chat"]}  # shown where the default is empty
OTHER_ENGINES = f"""\
# [engines.small], [engines.blender], [engines.ua-cvae] and any [engines.NAME] of your own take the same keys.
# These three have other defaults:
#   {", ".join(tomli_w.dumps(SMALL_DEFAULTS).splitlines())}
[engines.small]
# model = "{SMALL_MODEL}"

[engines.blender]
# model = "{DEFAULT_MODELS["blender"]}"

[engines.ua-cvae]
# model = "{DEFAULT_MODELS["ua-cvae"]}"

## An engine of kind "openai" (docs/own-model.md) has {", ".join(tomli_w.dumps(SERVER_DEFAULTS).splitlines())}.
"""


def commented_config() -> str:
    defaults, parts = Settings(), [HEADER]
    for name in Settings.model_fields:
        if name == "engines":
            parts += [_section("engines.chat", defaults.engines["chat"]), OTHER_ENGINES]
        else:
            parts.append(_section(name, getattr(defaults, name)))
    return "\n".join(parts)


def _section(name: str, values: BaseModel) -> str:
    lines = [f"[{name}]"]
    for key, value in values.model_dump(mode="json").items():
        lines += textwrap.wrap(
            type(values).model_fields[key].description or "", 110, initial_indent="## ", subsequent_indent="## "
        )
        lines.append(f"# {tomli_w.dumps({key: EXAMPLES.get(key, value)}).strip()}")
    return "\n".join(lines) + "\n"
