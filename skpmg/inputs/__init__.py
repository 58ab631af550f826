"""Bring images and label maps to one form, at the door."""

from skpmg.inputs._codec import LabelCodec
from skpmg.inputs._files import read_image
from skpmg.inputs._images import ImageFormat, Picture
from skpmg.inputs._limits import MAX_CHANNELS, MAX_CLASSES, MAX_LABEL, MAX_PIXELS, MAX_SIDE
from skpmg.inputs._palette import read_palette
from skpmg.inputs._sources import (
    Source,
    check_images,
    check_masks,
    describe,
    is_one_image,
    object_array,
)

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
