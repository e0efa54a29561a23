import asyncio
import hashlib
import os
import re
import shutil
import subprocess
import sys
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from aiohttp import web
from transformers import LlamaConfig

from engine.api import Character, ReplyRequest, Turn
from engine.errors import EngineError
from engine.loading import capacity, devices, download
from engine.loading.devices import Placement, place
from engine.loading.worker import Worker
from engine.research.device_check import MOST_KL, REPLY, SCENE, mean_kl
from engine.research.evaluation.scripts import ENGINE, Player
from engine.runtimes import onnx_conversion
from engine.runtimes.onnx_weights import WeightWriter
from engine.s1.batcher import Batcher
from engine.scene import Scene
from engine.settings import DEFAULT_MODELS, SMALL_MODEL, EngineSettings, HostSettings
from engine.speakers import load_speaker
from tests.engine import tiny_models
from tests.fakes.server import LoopbackServer
from tests.fakes.speaker import ScriptedSpeaker

DEFAULT = DEFAULT_MODELS["chat"]
CPU = Placement("cpu", torch.float32)


def load(model, **settings):
    return load_speaker(EngineSettings(model=str(model), **settings), HostSettings(), CPU)


def test_a_missing_cut_off_or_mismatched_model_is_named(tmp_path):
    with pytest.raises(EngineError, match="neither a folder nor a hub name"):
        load(tmp_path / "nothing")
    with pytest.raises(EngineError, match='kind = "blender"'):
        load(tiny_models.blender_large(tmp_path))
    (tmp_path / "model.safetensors").write_bytes((tmp_path / "model.safetensors").read_bytes()[:500])
    with pytest.raises(EngineError, match="would not load"):
        load(tmp_path, kind="blender")


def test_another_models_adapter_is_refused(tmp_path):
    from engine.loading.adapter_choice import SHIPPED_ADAPTERS

    with pytest.raises(EngineError, match="trained for another model"):
        load(tiny_models.sliding_window(tmp_path), runtime="torch", adapter=str([*SHIPPED_ADAPTERS.values()][-1]))


def test_a_conversion_that_cannot_be_done_leaves_no_graph_and_falls_back_to_torch(tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_conversion, "CACHE", tmp_path / "cache")
    model = tiny_models.causal(tmp_path / "model", LlamaConfig, hidden_size=64)
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
        assert "on torch (cpu, float32), because converting it needs" in load(model).description
    monkeypatch.setattr("sys.executable", shutil.which("false"))
    assert "because the conversion to ONNX failed" in load(model).description
    assert not list((tmp_path / "cache").rglob("*.onnx"))


def test_a_conversion_goes_on_from_the_layers_that_it_finished(tmp_path):
    def stop():
        raise KeyboardInterrupt

    model = tiny_models.llama(tmp_path / "model")
    with pytest.raises(KeyboardInterrupt):
        WeightWriter(model, None, 4, tmp_path).write(stop)
    (first,) = tmp_path.glob("*.safetensors")
    written = first.stat().st_mtime_ns
    WeightWriter(model, None, 4, tmp_path).write(lambda: None)
    assert (first.stat().st_mtime_ns, len(list(tmp_path.glob("*.safetensors")))) == (written, 3)


@pytest.mark.parametrize(
    ("limit", "named", "runs"), [("max", "", DEFAULT), ("1000", "", SMALL_MODEL), ("1000", DEFAULT, DEFAULT)]
)
def test_a_machine_short_of_memory_gets_the_small_model_and_is_told_why(limit, named, runs, tmp_path, monkeypatch):
    (tmp_path / "limit").write_text(f"{limit}\n")
    monkeypatch.setattr("engine.loading.memory.CONTAINER_LIMITS", [tmp_path / "limit"])
    monkeypatch.setattr(capacity, "CPU_BYTES", 1e8)
    settings, _, why = capacity.within_capacity(EngineSettings(model=named, temperature=0.1), CPU)
    assert (settings.source, settings.temperature) == (runs, 0.1)
    assert (settings.context_tokens, "needs 0.1 GB of memory" in why) == (
        (4096, False) if runs == DEFAULT else (768, True)
    )


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="torch has another OpenMP elsewhere")
def test_torchs_threads_give_up_their_core_soon():
    command = [sys.executable, "-c", "import bot.cli, torch"]
    environment = {name: value for name, value in os.environ.items() if name != "GOMP_SPINCOUNT"}
    shown = subprocess.run(command, env=environment | {"OMP_DISPLAY_ENV": "VERBOSE"}, capture_output=True, text=True)
    assert set(re.findall(r"GOMP_SPINCOUNT = '(\d+)'", shown.stderr)) == {"1000"}


async def test_a_large_download_goes_on_from_where_it_stopped(tmp_path):
    weights, ranges = bytes(range(256)) * 40, []
    digest = hashlib.sha256(weights).hexdigest()
    (tmp_path / f"{digest}.partial").write_bytes(weights[:1000])

    async def serve(request):
        ranges.append(request.headers.get("Range"))
        headers = {"ETag": f'"{digest}"', "X-Repo-Commit": "0" * 40}
        return web.Response(body=weights[request.http_range], status=206 if ranges[-1] else 200, headers=headers)

    hub = LoopbackServer()
    hub.app.router.add_get("/weights", serve)
    async with hub:
        await asyncio.to_thread(download._resume, f"http://{hub.address}/weights", "weights", tmp_path)
    assert ((tmp_path / digest).read_bytes(), ranges[-1]) == (weights, "bytes=1000-")


@pytest.mark.parametrize(
    ("cuda", "mps", "expected"), [(1, True, "cuda, float16"), (0, True, "mps, float16"), (0, False, "cpu, float32")]
)
def test_auto_takes_cuda_then_mps_then_the_cpu(cuda, mps, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(cuda))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: cuda)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
    monkeypatch.setattr(torch.mps, "is_available", lambda: mps)
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    assert str(place("auto")) == expected
    with pytest.raises(EngineError, match='no "cuda:3"'):
        place("cuda:3")


async def test_a_model_that_overflows_float16_still_replies(tmp_path):
    settings = EngineSettings(model=tiny_models.gemma3(tmp_path), runtime="torch", max_tokens=8)
    speaker = load_speaker(settings, HostSettings(), Placement("cpu", torch.float16))
    worlds = [Scene("Ada", facts, (Turn("Hi."),)) for facts in (("I fly kites.",), ())]
    assert 0 <= (await Batcher(speaker, Worker(), 1).draft(worlds, settings, 0)).confidence <= 1


async def test_a_gated_model_asks_for_a_token_and_a_gguf_comes_from_a_repository(tmp_path):
    digest = hashlib.sha256(b"GGUF").hexdigest()

    async def serve(request):
        files = ["q4/m-00001-of-00002.gguf", "q4/m-00002-of-00002.gguf", "q8.gguf"]
        if "1" * 40 in request.path:  # a mirror's API may name a commit whose files it lacks
            return web.Response(status=404)
        if "/tree/" in request.path:
            listed = [*files, "config.json"]
            return web.json_response([{"type": "file", "path": name, "size": 4, "oid": digest} for name in listed])
        if request.path.startswith("/api/"):
            siblings = [{"rfilename": name} for name in (*files, "config.json")]
            return web.json_response({"id": "a/b", "sha": "1" * 40, "siblings": siblings})
        if "/gated/" in request.path:
            return web.Response(status=401, headers={"X-Error-Code": "GatedRepo"})
        if "q5" in request.path:
            return web.Response(status=404, headers={"X-Error-Code": "EntryNotFound"})
        return web.Response(body=b"GGUF", headers={"ETag": f'"{digest}"', "X-Repo-Commit": "0" * 40})

    script = """
from engine.loading.hub import EngineError, locate, locate_gguf
print(sorted(one.name for one in locate_gguf("a/open/q4/m-00001-of-00002.gguf").parent.parent.rglob("*.gguf")))
for find, name in ((locate, "a/gated"), (locate_gguf, "a/open/q5.gguf")):
    try:
        find(name)
    except EngineError as error:
        print(error)"""
    hub = LoopbackServer()
    hub.app.router.add_get("/{path:.*}", serve)
    async with hub:
        environment = os.environ | {"HF_ENDPOINT": f"http://{hub.address}", "HF_HUB_CACHE": str(tmp_path)}
        run = partial(subprocess.run, env=environment, capture_output=True, text=True)
        done = await asyncio.to_thread(run, [sys.executable, "-c", script])
    assert not done.returncode, done.stderr
    parts, gated, absent = done.stdout.splitlines()
    assert parts == str([f"m-0000{part}-of-00002.gguf" for part in (1, 2)])
    assert ("is gated" in gated, "HF_TOKEN" in gated, 'no file "q5.gguf"' in absent) == (True, True, True)


@pytest.mark.slow
def test_a_personas_prompt_is_read_from_disk_at_the_next_start(tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_conversion, "CACHE", tmp_path / "cache")
    model, scene = tiny_models.causal(tmp_path / "model", LlamaConfig, hidden_size=64), Scene("Ada", ("I hum.",), ())

    def start():
        speaker = load(model)
        tokens = speaker.keep(scene)
        known = speaker._cache.known(tokens)
        while speaker.read_ahead(tokens) < len(tokens):
            pass
        return known / len(tokens), speaker.open([[*tokens, 7]], 0)[1]

    (before, computed), (after, loaded) = start(), start()
    assert (before, after, torch.equal(computed, loaded)) == (0, 1, True)
    (file,) = tmp_path.glob("cache/onnx/*/prompts/*")
    file.write_bytes(file.read_bytes()[:100])
    assert [start()[0], start()[0]] == [0, 1]


def test_the_comparison_with_float32_tells_a_wrong_model_from_the_right_one(tmp_path):
    right, wrong = (load(tiny_models.causal(tmp_path / "model", LlamaConfig), runtime="torch") for _ in range(2))
    with torch.inference_mode():
        assert mean_kl(wrong, right, SCENE, REPLY) < 1e-4
        wrong._runtime._model.lm_head.weight.mul_(-50)
        assert mean_kl(wrong, right, SCENE, REPLY) > MOST_KL


@pytest.mark.parametrize(
    ("vendor", "driver", "cuda", "steps"),
    [
        ("0x8086", None, None, []),
        ("0x10de", "nvidia-smi", None, ["pip install"]),
        ("0x10de", None, "13.0", ["NVIDIA driver"]),
        ("0x10de", None, None, ["pip install", "NVIDIA driver"]),
    ],
)
def test_a_card_that_torch_cannot_reach_gets_the_steps_that_it_lacks(
    tmp_path, monkeypatch, vendor, driver, cuda, steps
):
    (card := tmp_path / "pci" / "0000:01:00.0").mkdir(parents=True)
    (card / "vendor").write_text(f"{vendor}\n")
    (card / "class").write_text("0x030000\n")
    monkeypatch.setattr(devices, "PCI_DEVICES", card.parent)
    monkeypatch.setattr("platform.system", lambda: "Linux")
    monkeypatch.setattr(shutil, "which", lambda _: driver)
    monkeypatch.setattr(torch.version, "cuda", cuda)
    for backend in (torch.cuda, torch.mps):
        monkeypatch.setattr(backend, "is_available", lambda: False)
    assert [step for step in ("pip install", "NVIDIA driver") if step in devices.unused_accelerator()] == steps


async def test_an_evaluation_on_the_small_model_that_stands_in_has_that_models_settings(tmp_path, monkeypatch):
    monkeypatch.setattr(capacity, "CPU_BYTES", float("inf"))
    speaker, rendered = ScriptedSpeaker(), set()
    monkeypatch.setattr(speaker, "render", lambda scene, render=speaker.render: rendered.add(scene) or render(scene))
    player = Player(HostSettings(), EngineSettings(recall=False, guard=False), tmp_path)
    player.engines._load_speaker = lambda *_: speaker
    await player.reply(ReplyRequest(ENGINE, Character("Ada", ("I swim.",)), (Turn("Hi."),)), temperature=0)
    assert len(rendered) == EngineSettings().as_small().worlds != EngineSettings().worlds
