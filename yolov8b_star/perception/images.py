"""Image files, read as a photo viewer shows them."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from yolov8b_star.errors import HarvestError
from yolov8b_star.values import Array

SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")


def find_images(path: Path) -> list[Path]:
    """The file itself, or the images in a folder and its subfolders."""
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise HarvestError(f"{path}: no such image or folder; check the path")
    found = sorted(file for file in path.rglob("*") if file.suffix.lower() in SUFFIXES and file.name[0] != ".")
    if not found:
        raise HarvestError(f"{path}: holds no images; looked for {', '.join(SUFFIXES)}")
    return found


def read_rgb(path: Path) -> Array:
    """An H x W x 3 uint8 array, turned upright by its EXIF tag."""
    try:
        with Image.open(path) as image:
            upright = ImageOps.exif_transpose(image)
            if upright.mode.startswith("I;16"):  # Pillow would clip these at 255 rather than scale them.
                upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
            return np.array(upright.convert("RGB"))
    except Image.DecompressionBombError:
        raise HarvestError(f"{path}: over the limit of 178 megapixels; cut it into tiles") from None
    except (OSError, ValueError, SyntaxError):
        raise HarvestError(f"{path}: not a readable image; save it again as JPEG or PNG") from None
