"""Everything that imports torch."""

import os
from pathlib import Path

# Set before Ultralytics is imported, which otherwise goes online and writes to the user's own settings.
_SETTINGS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "yolov8b_star" / "ultralytics"
_SETTINGS.mkdir(parents=True, exist_ok=True)
os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false", YOLO_CONFIG_DIR=str(_SETTINGS))
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # NNCF calibrates through ONNX Runtime.
