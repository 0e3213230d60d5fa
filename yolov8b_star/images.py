"""Image files, read as a photo viewer shows them."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from yolov8b_star.errors import UnreadableError
from yolov8b_star.values import Array

SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".avif", ".mpo", ".heic")
"""Pillow reads no HEIC, but a phone's photos are named rather than passed over in silence."""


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
