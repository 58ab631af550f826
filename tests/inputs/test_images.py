import dataclasses
import json

import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import ExifTags, Image, ImageOps

from skpmg.inputs import MAX_CHANNELS, MAX_SIDE, ImageFormat, read_image

RNG = np.random.default_rng(0)
RGB = RNG.integers(256, size=(40, 56, 3), dtype=np.uint8)
GREY = RGB[..., 0].copy()
OPAQUE = np.full_like(GREY, 255)
TWELVE_BIT = RNG.integers(200, 4000, size=GREY.shape, dtype=np.uint16)


def convert(image, training=None, **options):
    form = ImageFormat.from_images([image] if training is None else training, **options)
    return form.convert(image, "the image")


def with_hot_pixels(image, value):
    image = image.copy()
    image[3, 4] = image[20, 30] = value
    return image


SPELLINGS = {
    "int64": lambda a: a.astype(np.int64),
    "uint16": lambda a: a.astype(np.uint16),
    "16 bits": lambda a: a.astype(np.uint16) * 257,
    "16 bits, shifted": lambda a: a.astype(np.uint16) << 8,
    "big-endian": lambda a: (a.astype(np.uint16) * 257).astype(">u2"),
    "12 bits": lambda a: a.astype(np.uint16) * 16,
    "12 bits, rescaled": lambda a: np.rint(a * (4095 / 255)).astype(np.uint16),
    "0-1": lambda a: a / 255,
    "0-1 float32": lambda a: np.float32(a / 255),
    "0-1 float16": lambda a: np.float16(a / 255),
    "0-255": lambda a: a.astype(np.float32),
    "Fortran": np.asfortranarray,
    "reversed": lambda a: a[::-1].copy()[::-1],
    "strided": lambda a: a.repeat(2, axis=1)[:, ::2],
    "alpha": lambda a: np.dstack([a, OPAQUE]),
    "float alpha": lambda a: np.dstack([a, OPAQUE]) / 255,
    "16-bit alpha": lambda a: np.dstack([a, OPAQUE]).astype(np.uint16) * 257,
    "3-D": np.atleast_3d,
    "PIL": Image.fromarray,
}


@pytest.mark.parametrize("clean", [RGB, GREY, RGB // 3], ids=["rgb", "grey", "dark"])
@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_gives_the_clean_picture(spell, clean):
    spelt, expected = spell(clean), convert(clean)
    before = np.array(spelt)
    for image, training in [(spelt, [spelt]), (spelt, [clean]), (clean, [spelt, clean])]:
        picture = convert(image, training)
        assert_array_equal(picture.pixels, np.atleast_3d(clean), strict=True)
        assert picture.pixels.flags.c_contiguous and picture.valid is None
        assert picture.id == expected.id
    assert convert(clean, [spelt]).id == expected.id
    assert_array_equal(spelt, before)


def save_as(mode):
    return lambda path: Image.fromarray(RGB).convert(mode).save(path)


DEEP = RGB.astype(np.uint16) * 16
FILES = {
    "a.png": save_as("RGB"),
    "a.BMP": save_as("RGB"),
    "alpha.png": save_as("RGBA"),
    "alpha.tif": save_as("RGBA"),
    "cmyk.tif": save_as("CMYK"),
    "deep.png": lambda path: path.write_bytes(imagecodecs.png_encode(DEEP)),
    "deep.tiff": lambda path: tifffile.imwrite(path, DEEP, compression="lzw"),
    "float.tif": lambda path: tifffile.imwrite(path, RGB / 255, photometric="rgb"),
    "planar.tif": lambda path: tifffile.imwrite(path, np.moveaxis(RGB, 2, 0), photometric="rgb"),
    "a.npy": lambda path: np.save(path, RGB),
}


@pytest.mark.parametrize("name", FILES)
def test_every_file_gives_the_clean_picture(tmp_path, name):
    FILES[name](tmp_path / name)
    assert_array_equal(convert(tmp_path / name).pixels, RGB)
    assert_array_equal(convert(str(tmp_path / name), [RGB]).pixels, RGB)


@pytest.mark.parametrize("suffix", ["png", "gif", "tif", "bmp"])
def test_palette_image_gives_its_colours(tmp_path, suffix):
    image = Image.fromarray(RGB).quantize(20)
    image.save(tmp_path / f"a.{suffix}")
    for source in (image, tmp_path / f"a.{suffix}"):
        assert_array_equal(convert(source).pixels, image.convert("RGB"))


def test_a_pil_image_reads_the_same_every_time(tmp_path):
    FILES["deep.png"](tmp_path / "a.png")
    with Image.open(tmp_path / "a.png") as image:
        assert_array_equal(read_image(image), read_image(image), strict=True)


def test_booleans_are_black_and_white():
    for image in (GREY > 99, Image.fromarray(GREY > 99)):
        assert_array_equal(convert(image).pixels[..., 0], 255 * (GREY > 99))


@pytest.mark.parametrize("n_bands", [2, 4, 5, 13])
@pytest.mark.parametrize("layout", ["contig", "separate"])
def test_bands_of_a_tiff_are_kept(tmp_path, n_bands, layout):
    bands = np.random.default_rng(1).integers(4096, size=(30, 34, n_bands), dtype=np.uint16)
    stored = bands if layout == "contig" else np.moveaxis(bands, 2, 0)
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="minisblack", planarconfig=layout)
    assert_array_equal(read_image(tmp_path / "a.tif"), bands, strict=True)
    assert convert(tmp_path / "a.tif").pixels.shape == bands.shape


def test_a_fourth_band_in_a_png_is_not_alpha(tmp_path):
    bands = np.dstack([RGB, GREY[::-1]])
    Image.fromarray(bands).save(tmp_path / "a.png")
    picture = convert(tmp_path / "a.png")
    assert_array_equal(picture.pixels, bands)
    assert picture.valid is None
    with pytest.raises(ValueError, match=r"the image has .* 4 channels, but .* have 3"):
        convert(bands, [RGB])


def test_grey_and_colour_mix():
    assert_array_equal(convert(GREY, [GREY, RGB]).pixels, np.dstack([GREY] * 3))
    assert_array_equal(convert(np.dstack([GREY] * 3), [GREY]).pixels[..., 0], GREY)
    with pytest.raises(ValueError, match="image 1 has 6 channels but image 0 has 3"):
        ImageFormat.from_images([RGB, np.dstack([RGB, RGB])])


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    ("name", "mode"), [("a.png", "RGB"), ("a.jpg", "RGB"), ("a.tif", "RGB"), ("a.tif", "CMYK")]
)
def test_exif_rotation_is_undone(tmp_path, name, mode, orientation):
    image = Image.fromarray(RGB).convert(mode)
    image.save(tmp_path / f"plain_{name}")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    image.save(tmp_path / name, exif=exif)
    expected = Image.fromarray(read_image(tmp_path / f"plain_{name}"))
    expected.getexif()[ExifTags.Base.Orientation] = orientation
    assert_array_equal(read_image(tmp_path / name), ImageOps.exif_transpose(expected))


def test_no_data_is_the_same_in_every_spelling(tmp_path):
    valid = np.ones(GREY.shape, bool)
    valid[:9, :14] = False
    gap = np.dstack([~valid] * 3)
    nodata_tag = (42113, "s", 0, "999")
    filled = np.where(gap, np.uint16(999), RGB)
    tifffile.imwrite(tmp_path / "a.tif", filled, extratags=[nodata_tag])
    spellings = [
        np.where(gap, np.nan, RGB / 255),
        np.where(gap, np.inf, RGB),
        np.where(gap, np.finfo(np.float32).min, RGB),
        np.where(gap, np.int16(-9999), RGB),
        np.dstack([RGB, OPAQUE * valid]),
        np.ma.masked_array(RGB, gap),
        tmp_path / "a.tif",
    ]
    pictures = [convert(image) for image in spellings]
    for picture in pictures:
        assert_array_equal(picture.valid, valid)
        assert_array_equal(picture.pixels[valid], RGB[valid])
    assert {picture.id for picture in pictures} == {pictures[0].id} != {convert(RGB).id}
    assert not convert(np.full(RGB.shape, np.nan), [RGB]).valid.any()


@pytest.mark.parametrize(("gain", "offset"), [(1e-9, 0), (0.01, 273.15), (3, -5000)])
def test_physical_units_do_not_matter(gain, offset):
    expected = convert(TWELVE_BIT).pixels
    assert (expected.min(), expected.max()) == (0, 255)
    difference = convert(TWELVE_BIT * float(gain) + offset).pixels.astype(int) - expected
    assert np.abs(difference).max() <= 1


def test_each_band_of_a_measurement_has_its_own_range():
    pixels = convert(np.dstack([TWELVE_BIT * 1e-3, TWELVE_BIT * 50.0])).pixels.astype(int)
    assert np.abs(pixels[..., 0] - pixels[..., 1]).max() <= 1 and np.ptp(pixels) == 255


@pytest.mark.parametrize(
    ("image", "value"), [(TWELVE_BIT, 65535), (DEEP[..., 0], 65535), (GREY / 255, 1e6)]
)
def test_hot_pixels_do_not_darken_the_rest(image, value):
    hot = convert(with_hot_pixels(image, value)).pixels.astype(int)
    assert np.abs(hot - with_hot_pixels(convert(image).pixels, 255)).max() <= 1


RESIZED = RNG.uniform(0, 255, RGB.shape)


@pytest.mark.parametrize(
    ("training", "image"),
    [
        (TWELVE_BIT, TWELVE_BIT * 16),
        (TWELVE_BIT * 16, TWELVE_BIT),
        (TWELVE_BIT, TWELVE_BIT / 4095),
        (TWELVE_BIT * 1.0, TWELVE_BIT / 4095),
        (TWELVE_BIT / 4095, TWELVE_BIT * 1.0),
        (TWELVE_BIT // 3, GREY),
        (TWELVE_BIT * 0.01 + 273, TWELVE_BIT * 0.01),
        (GREY, TWELVE_BIT),
        (RGB / 255, RGB / 255 / 255),
        (RESIZED, (RESIZED - 128) / 64),
    ],
)
def test_another_range_at_predict_is_refused(training, image):
    with pytest.raises(ValueError, match=r"the image has .* values from .*intensity_range"):
        convert(image, [training])


def test_dark_and_empty_images_keep_the_fitted_range():
    spots = np.random.default_rng(2).integers(95, 105, GREY.shape, dtype=np.uint16)
    empty = spots.copy()
    spots[:6, :6] = 4001
    assert convert(empty, [spots]).pixels.max() <= 1
    assert 110 < convert(TWELVE_BIT // 2, [TWELVE_BIT]).pixels.max() < 128
    assert_array_equal(convert(RESIZED / 20, [RESIZED]).pixels, np.rint(RESIZED / 20))


def test_given_range():
    image = np.array([[[0, 0], [100, 10], [900, 15]]], np.uint16)
    picture = convert(image, intensity_range=[(0, 200), (10, 20)])
    assert picture.pixels.tolist() == [[[0, 0], [127, 0], [255, 128]]]


@pytest.mark.parametrize("value", ["full", None, (5, 5), (0, np.inf), [(0, 1)] * 2, 255])
def test_bad_range(value):
    with pytest.raises(ValueError, match="intensity_range must be"):
        convert(RGB, intensity_range=value)


def test_format_ignores_order_and_survives_json():
    images = [TWELVE_BIT, TWELVE_BIT // 2, TWELVE_BIT + 500]
    form = ImageFormat.from_images(images)
    assert form == ImageFormat.from_images(images[::-1])
    assert form == ImageFormat(**json.loads(json.dumps(dataclasses.asdict(form))))


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.moveaxis(RGB, 2, 0), "channels first.*moveaxis"),
        (GREY[None], "channels first"),
        (RGB[:0], "is empty"),
        (RGB * 1j, "dtype complex"),
        (np.broadcast_to(np.uint8(0), (2, MAX_SIDE + 1)), "Cut it into tiles"),
        (np.broadcast_to(np.uint8(0), (20_000, 20_000)), "Cut it into tiles"),
        (np.broadcast_to(np.uint8(0), (20, 20, MAX_CHANNELS + 1)), "513 channels"),
    ],
)
def test_bad_array_is_named(image, message):
    with pytest.raises(ValueError, match=f"image 1 .*{message}"):
        ImageFormat.from_images([RGB, image])


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "npy"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.5])
def test_cut_off_file_is_named(tmp_path, suffix, kept):
    path = tmp_path / f"cut.{suffix}"
    np.save(path, RGB) if suffix == "npy" else Image.fromarray(RGB).save(path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(ValueError, match=rf"Cannot read .*cut\.{suffix}"):
        read_image(path)


def test_stacks_are_not_read_as_their_first_page(tmp_path):
    tifffile.imwrite(tmp_path / "stack.tif", np.stack([GREY] * 6))
    for _ in range(2):
        tifffile.imwrite(tmp_path / "pages.tif", GREY, append=True)
    first, second = Image.fromarray(GREY), Image.fromarray(~GREY)
    first.save(tmp_path / "film.gif", save_all=True, append_images=[second])
    for name in ["stack.tif", "pages.tif", "film.gif"]:
        with pytest.raises(ValueError, match=f"{name}: .* separate images"):
            read_image(tmp_path / name)


def test_random_arrays_convert_without_warnings(recwarn):
    rng = np.random.default_rng(3)
    dtypes = ["?", "u1", "i1", "u2", "i2", "i4", "u8", "i8", "f2", "f4", "f8"]
    for _ in range(400):
        shape = (*rng.integers(1, 12, 2), rng.integers(1, 7))
        dtype = np.dtype(rng.choice(dtypes))
        # Random bytes reach NaN, the infinities and both ends of every type.
        image = np.frombuffer(rng.bytes(int(np.prod(shape)) * dtype.itemsize), dtype)
        image = image.view("u1") > 99 if dtype.kind == "b" else image
        with np.errstate(all="ignore"):
            image = (image * dtype.type(1)).reshape(shape)
        picture = convert(image)
        assert picture.pixels.dtype == np.uint8 and picture.pixels.shape[:2] == shape[:2]
    assert [str(warning.message) for warning in recwarn] == []
