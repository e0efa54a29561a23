"""Text in, text out. The engine knows no platform and no database."""

import os

# ONNX Runtime sends telemetry unless this is set before it is imported. Child processes inherit it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
# On a CPU, torch keeps a compiled kernel for each of the last 1,024 shapes, and sentences come in every length. That
# grows to most of a gigabyte, and saves no time.
for _capacity in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
    os.environ.setdefault(_capacity, "32")
# By default, torch's threads spin for milliseconds while they wait for each other. When another program has one of the
# cores, that makes the guard and the conversion about ten times slower. It must be set before torch is imported.
os.environ.setdefault("GOMP_SPINCOUNT", "1000")
