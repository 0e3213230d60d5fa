"""Image files, read as a photo viewer shows them."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from yolov8b_star.errors import UnreadableError
from yolov8b_star.files import require_file
from yolov8b_star.values import Array

SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".avif", ".mpo", ".heic")
"""Pillow reads no HEIC, but a phone's photos are named rather than passed over in silence."""
DEPTH_SUFFIXES = (".png", ".tif", ".tiff", ".npy")
MAX_DEPTH_BYTES = 500_000_000


def read_rgb(path: Path) -> Array:
    """An H x W x 3 uint8 array, turned upright by its EXIF tag, and grey where it is transparent."""
    try:
        with Image.open(path) as image:
            upright = ImageOps.exif_transpose(image)
            if upright.mode.startswith("I;16"):  # Pillow would clip these at 255 rather than scale them.
                upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
            if upright.has_transparency_data:
                upright = Image.alpha_composite(Image.new("RGBA", upright.size, "grey"), upright.convert("RGBA"))
            return np.array(upright.convert("RGB"))
    except Image.DecompressionBombError:
        raise UnreadableError(f"{path}: over the limit of 178 megapixels; cut it into tiles") from None
    except FileNotFoundError:
        raise UnreadableError(f"{path}: no such image; check the path") from None
    except (OSError, ValueError, SyntaxError, ImportError):  # Ultralytics makes Pillow try a plugin as a last resort.
        raise UnreadableError(f"{path}: not a readable image; save it again as JPEG or PNG") from None


def read_depth(path: Path) -> Array:
    """Metres, from an image or a NumPy file of whole millimetres or of metres in floats."""
    require_file(path, "depth", MAX_DEPTH_BYTES)
    try:
        stored = np.load(path, mmap_mode="r") if path.suffix.lower() == ".npy" else Image.open(path)
        values = np.asarray(stored).squeeze()
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError):
        raise UnreadableError(f"{path}: not a readable depth image; save it again as a 16-bit PNG") from None
    if values.ndim != 2 or values.dtype.kind not in "uif" or values.itemsize == 1:
        raise UnreadableError(f"{path}: a picture of depth, not depth itself; save it as a 16-bit PNG in millimetres")
    depth = values.astype(np.float32) * np.float32(1 if values.dtype.kind == "f" else 0.001)
    if len(seen := depth[(depth > 0) & (depth < np.inf)]) and not 0.05 < np.median(seen) < 50:
        raise UnreadableError(
            f"{path}: half of it would be {np.median(seen):g} m away; save whole millimetres, or metres in floats"
        )
    return depth
