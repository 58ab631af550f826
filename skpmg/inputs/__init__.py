"""Bring images and label maps to one form, at the door."""

from ._codec import LabelCodec
from ._files import read_image
from ._images import ImageFormat, Picture
from ._limits import MAX_CHANNELS, MAX_CLASSES, MAX_LABEL, MAX_PIXELS, MAX_SIDE
from ._palette import read_palette
from ._sources import Source, check_images, check_masks, describe, is_one_image, object_array

__all__ = [
    "MAX_CHANNELS",
    "MAX_CLASSES",
    "MAX_LABEL",
    "MAX_PIXELS",
    "MAX_SIDE",
    "ImageFormat",
    "LabelCodec",
    "Picture",
    "Source",
    "check_images",
    "check_masks",
    "describe",
    "is_one_image",
    "object_array",
    "read_image",
    "read_palette",
]
