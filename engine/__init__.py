"""Text in, text out. The engine knows no platform and no database."""

import os

# ONNX Runtime sends telemetry unless this is set before it is imported. Child processes inherit it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
