"""Images as people have them, as upright RGB."""

from __future__ import annotations

import io
import os
import urllib.request
from http.client import HTTPException

import numpy
from PIL import Image, ImageOps, UnidentifiedImageError

ImageSource = str | os.PathLike[str] | Image.Image

_URL_SCHEMES = ("http://", "https://", "data:")
_TIMEOUT = 30  # seconds


def load_image(source: ImageSource) -> Image.Image:
    """From a path, a URL or a PIL image."""
    from transformers import image_utils

    if not isinstance(source, (str, os.PathLike, Image.Image)):
        raise TypeError(f"an image must be a path, a URL or a PIL image, not {type(source).__name__}")
    name = "the image" if isinstance(source, Image.Image) else f"the image {os.fspath(source)[:200]!r}"
    try:
        # transformers' loader could open it too, but it drops transparency, which leaves dark ink on black.
        image: Image.Image = image_utils.load_image(_opaque(_open(source)))
    except FileNotFoundError:
        raise FileNotFoundError(f"{name} does not exist") from None
    except UnidentifiedImageError:
        raise ValueError(f"{name} is damaged or not in a known image format") from None
    except (OSError, ValueError, SyntaxError, HTTPException, Image.DecompressionBombError) as error:
        raise ValueError(f"{name} cannot be read: {error}") from error
    return image


def _open(source: ImageSource) -> Image.Image:
    if isinstance(source, Image.Image):
        return source
    if isinstance(source, str) and source.lower().startswith(_URL_SCHEMES):
        request = urllib.request.Request(source, headers={"User-Agent": "lqcd_kernels"})
        with urllib.request.urlopen(request, timeout=_TIMEOUT) as response:
            return Image.open(io.BytesIO(response.read()))
    with Image.open(os.path.expanduser(source)) as image:
        image.load()
        return image


def _opaque(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):  # a plain conversion would clip nearly all of it to white
        return image.convert("I").point(lambda value: value / 257)
    if image.mode in ("I", "F"):  # these have no fixed white, so take the lowest usual one that fits
        brightest = float(numpy.nanmax(numpy.asarray(image)))
        white = next(limit for limit in (1, 255, 65535, brightest) if brightest <= limit)
        return image.point(lambda value: value * (255 / white))
    if not image.has_transparency_data:
        return image
    image = ImageOps.exif_transpose(image).convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
