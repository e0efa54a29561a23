"""Adapters. They translate, and decide nothing."""

from importlib import import_module

from bot.platforms.protocol import Service
from bot.settings import Config

SERVICES = {"telegram": "Telegram", "discord": "Discord"}  # module and class, imported only when its token is set


def services_for(config: Config) -> dict[str, Service]:
    return {
        name: getattr(import_module(f"{__name__}.{name}"), SERVICES[name])(token, config.settings)
        for name, token in config.tokens.items()
    }
