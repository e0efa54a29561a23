import os
import signal
import threading
from contextlib import suppress
from importlib.util import find_spec
from ipaddress import ip_address
from pathlib import Path

import click

from bot.cli.options import config_option, current_config
from bot.errors import UserError
from engine.hosting.ray import quiet_ray_environment, token_variables


@click.command("serve-engine")
@click.option("--replicas", default=1, show_default=True, type=click.IntRange(1, 1024), help="Each loads every model.")
@click.option("--host", default="127.0.0.1", show_default=True, help="Any but loopback needs a password.")
@click.option("--port", default=8765, show_default=True, type=click.IntRange(1, 65535))
@click.option("--cluster", metavar="HOST:PORT", help="Join this running Ray cluster, from its head node.")
@config_option
def command(replicas: int, host: str, port: int, cluster: str | None) -> None:
    """Serve the engine on Ray Serve, for bots whose [engine] url points here."""
    settings = current_config().settings
    if not settings.engine.password and (cluster or not _is_loopback(host)):
        raise UserError(
            "Other machines could reach this engine, so it needs a password. Put a long random one into .env, here and "
            "beside each bot, as STAYTRUE_ENGINE__PASSWORD."
        )
    if not find_spec("ray"):
        raise UserError("serve-engine needs an extra. In Staytrue's folder: pip install '.[ray]'")
    variables = _cluster_variables() if cluster else token_variables()
    with quiet_ray_environment():
        os.environ.update(variables)
        from engine.hosting.ray.server import serving

        with serving(settings.engine, settings.engines, replicas, host, port, cluster):
            stopping = threading.Event()
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, lambda *_: stopping.set())
            click.echo(f"Serving the engine at http://{host}:{port}")
            stopping.wait()


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


def _cluster_variables() -> dict[str, str]:
    """The quiet environment would give other nodes a loopback address to answer to, and hide the cluster's token."""
    variables = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}
    if (token := Path.home() / ".ray" / "auth_token").exists():
        variables["RAY_AUTH_TOKEN_PATH"] = str(token)
    return {name: os.environ.get(name, value) for name, value in variables.items()}
