import dataclasses
import json
import pickle

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image, ImageDraw

from skpmg.inputs import MAX_CLASSES, LabelCodec, read_image

# Sorted, so that inferred labels follow the rows.
COLOURS = np.array([(0, 0, 0), (0, 128, 0), (128, 0, 0), (250, 250, 40)], np.uint8)
PALETTE = {tuple(colour): label for label, colour in enumerate(COLOURS.tolist())}
BLACK_WHITE = [(0, 0, 0), (255, 255, 255)]


def blocks(values, side=8):
    return np.asarray(values).repeat(side, axis=0).repeat(side, axis=1)


IDS = blocks(np.uint8([[0, 1, 2, 3, 1], [3, 3, 0, 2, 1], [1, 2, 0, 0, 3]]))
BINARY = IDS % 2


def indexed(ids, colours=COLOURS):
    image = Image.fromarray(ids.astype(np.uint8))
    image.putpalette(np.uint8(colours).tobytes())
    return image


def save(path, mask):
    if path.suffix == ".txt":
        np.savetxt(path, mask, fmt="%d")
    elif path.suffix == ".npy":
        np.save(path, mask)
    elif path.suffix == ".tif" and isinstance(mask, np.ndarray):
        tifffile.imwrite(path, mask)
    else:
        (mask if isinstance(mask, Image.Image) else Image.fromarray(mask)).save(path)
    return path


def encoded(masks, **options):
    codec = LabelCodec.from_masks(masks, **options)
    return codec, [codec.encode(mask, "the mask") for mask in masks]


SPARSE = np.array([8, 300, 1000, 2035], np.uint16)
# The mask, its extension, its class indices and its classes.
FORMS = {
    "grey": (IDS, "png", IDS, range(4)),
    "palette": (indexed(IDS), "png", IDS, range(4)),
    "palette tiff": (indexed(IDS), "tif", IDS, range(4)),
    "grey as RGB": (np.dstack([IDS] * 3), "png", IDS, range(4)),
    "colours": (COLOURS[IDS], "bmp", IDS, range(4)),
    "0/255": (BINARY * 255, "png", BINARY, [0, 255]),
    "0/128/255": (np.uint8([0, 128, 255])[IDS % 3], "png", IDS % 3, [0, 128, 255]),
    "bool": (BINARY > 0, "png", BINARY, [0, 1]),
    "bool tiff": (BINARY > 0, "tif", BINARY, [0, 1]),
    "16 bits": (SPARSE[IDS], "png", IDS, SPARSE),
    "32 bits": (IDS * np.int32(100_000), "tif", IDS, range(0, 400_000, 100_000)),
    "text": (IDS, "txt", IDS, range(4)),
    "npy": (IDS, "npy", IDS, range(4)),
}


@pytest.mark.parametrize(("mask", "suffix", "indices", "classes"), FORMS.values(), ids=FORMS)
def test_files_are_read_and_written_back_alike(tmp_path, mask, suffix, indices, classes):
    path = save(tmp_path / f"a.{suffix}", mask)
    for source in (mask, path):
        codec, (found,) = encoded([source])
        assert_array_equal(found, indices.astype(np.int16), strict=True)
        assert codec.classes.tolist() == list(classes)
    assert codec.suffix == path.suffix
    codec.write(tmp_path / f"b.{suffix}", codec.decode(found))
    assert_array_equal(read_image(tmp_path / f"b.{suffix}"), read_image(path))
    assert codec == LabelCodec(**json.loads(json.dumps(dataclasses.asdict(codec))))


@pytest.mark.parametrize(
    "mask",
    [
        IDS.astype(np.int64),
        IDS.astype(">u2"),
        IDS.astype(np.float32),
        IDS[..., None],
        np.asfortranarray(IDS),
        np.dstack([IDS, np.full_like(IDS, 255)]),
        np.dstack([COLOURS[IDS], np.full_like(IDS, 255)]),
        COLOURS[IDS].astype(float),
    ],
)
def test_arrays(mask):
    before = mask.copy()
    codec, (found,) = encoded([mask])
    assert_array_equal(codec.decode(found), IDS, strict=True)
    assert_array_equal(mask, before)


@pytest.mark.parametrize(
    "text",
    [
        "0 1 -1\n2 2 0\n",
        "\ufeffsep=;\r\n0;1;-1;\r\n2;2;0;\r\n;;;\r\n",
        '"0","1",nan\n2, 2, 0',
        "# rows, columns\n0.0e+00\t1.0e+00\t-1\n\n2\t2\t0\n",
    ],
)
def test_text_matrices(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    assert encoded([tmp_path / "a.csv"])[1][0].tolist() == [[0, 1, -1], [2, 2, 0]]


@pytest.mark.parametrize("text", ["", "0,1\n2\n", "#DIV/0!,1\n2,2\n", "0,,1\n2,2,2\n"])
def test_broken_text_matrices(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(ValueError, match=r"Cannot read .*a\.csv"):
        encoded([tmp_path / "a.csv"])


def test_random_label_sets_round_trip(tmp_path):
    rng = np.random.default_rng(0)
    for _ in range(60):
        top = rng.choice([5, 250, 3000, 70_000, 2**31 - 1])
        values = np.append(rng.integers(top, size=rng.integers(1, 400)), -1)
        masks = [rng.choice(values, rng.integers(1, 30, 2)) for _ in range(2)] + [values[:1, None]]
        codec, found = encoded(masks, ignore_label=-1)
        classes = np.setdiff1d(np.concatenate(masks, axis=None), -1)
        assert_array_equal(codec.classes, classes)
        assert codec.classes.dtype == np.min_scalar_type(classes.max())
        for mask, indices in zip(masks, found, strict=True):
            assert_array_equal(indices, np.where(mask < 0, -1, np.searchsorted(classes, mask)))
            codec.write(path := tmp_path / f"a{codec.suffix}", codec.decode(indices))
            assert_array_equal(codec.read(path, "a"), mask)


def test_more_than_255_classes():
    mask = blocks(np.arange(300).reshape(15, 20), 3)
    assert_array_equal(encoded([mask])[1][0], mask)
    with pytest.raises(ValueError, match="limit is 4,096"):
        encoded([np.arange(MAX_CLASSES + 1).reshape(-1, 17)])


def test_a_mask_of_none_is_never_expanded():
    codec, (_, found) = encoded([IDS, None])
    assert found is None and codec.read(None, "a") is None
    assert codec == LabelCodec.from_masks([IDS]) == codec.extended([None])
    with pytest.raises(ValueError, match="no labelled pixel"):
        encoded([None, np.full((4, 4), -1)])


def test_use_does_not_change_a_codec():
    codec = LabelCodec.from_masks([COLOURS[IDS]])
    before = pickle.dumps(codec)
    codec.encode(COLOURS[IDS], "a")
    assert pickle.dumps(codec) == before


@pytest.mark.parametrize(
    ("mask", "options"),
    [
        (np.where(IDS == 3, np.int8(-7), IDS), {}),
        (np.where(IDS == 3, np.nan, IDS), {}),
        (np.ma.masked_equal(IDS, 3), {}),
        (np.where(IDS == 3, 255, IDS), {"ignore_label": 255}),
        (np.dstack([IDS, 255 * np.uint8(IDS != 3)]), {"ignore_label": -1}),
        (COLOURS[IDS], {"palette": PALETTE | {(250, 250, 40): -1}}),
        (COLOURS[IDS], {"palette": COLOURS, "ignore_label": 3}),
    ],
)
def test_void(mask, options):
    codec, (found,) = encoded([mask], **options)
    assert codec.labels == (0, 1, 2)
    assert_array_equal(found, np.where(IDS == 3, np.int8(-1), IDS))
    assert_array_equal(codec.read(mask, "a"), found)


@pytest.mark.parametrize("name", [name for name in FORMS if name != "colours"] + ["rgb"])
def test_void_predictions_can_be_written(tmp_path, name):
    mask, suffix, indices, _ = FORMS.get(name, (COLOURS[IDS], "png", IDS, None))
    codec = LabelCodec.from_masks([save(tmp_path / f"a.{suffix}", mask)])
    indices = indices.astype(np.int16)
    indices[:5, :7] = -1
    codec.write(tmp_path / f"b.{suffix}", codec.decode(indices))
    assert_array_equal(codec.encode(tmp_path / f"b.{suffix}", "b"), indices)


def test_without_void_a_negative_value_is_a_class():
    codec, (found,) = encoded([2 * BINARY.astype(int) - 1], ignore_label=None)
    assert codec.labels == (-1, 1) and codec.suffix == ".tif"
    assert_array_equal(found, BINARY)
    with pytest.raises(ValueError, match="allows no void"):
        encoded([np.where(BINARY, np.nan, 1)], ignore_label=None)


def test_listed_classes():
    codec, (found,) = encoded([IDS + 1], classes=[4, 3, 2, 1, 0])
    assert_array_equal(found, IDS + 1)
    with pytest.raises(ValueError, match="mask 0 holds the label 3, which is not among"):
        encoded([IDS], classes=[0, 1, 2])
    with pytest.raises(ValueError, match="the mask holds the label 5"):
        codec.encode(IDS + 2, "the mask")


@pytest.mark.parametrize(
    ("mask", "options", "message"),
    [
        (IDS / 255, {}, "mask 0 holds fractions"),
        (IDS * np.int64(2**40), {}, "mask 0 holds the label .* limit"),
        (np.eye(4)[IDS], {}, "one channel per class"),
        (np.eye(4, dtype=bool)[IDS][..., :2], {}, "one channel per class"),
        (IDS, {"ignore_label": "none"}, "ignore_label must be"),
        (IDS, {"classes": [0, 0]}, "distinct integers"),
        (IDS, {"classes": [-1, 0]}, "which is void"),
        (COLOURS[IDS], {"palette": COLOURS[:3]}, r"colour \(250, 250, 40\), which is not in"),
        (COLOURS[IDS], {"classes": [0, 1, 2, 3]}, "Pass palette"),
        (COLOURS[IDS], {"ignore_label": 2}, "Pass palette"),
        (np.where(IDS == 3, 255, IDS), {"palette": COLOURS}, "ignore_label=255"),
    ],
)
def test_bad_masks_and_options(mask, options, message):
    with pytest.raises(ValueError, match=message):
        encoded([mask], **options)


def test_ignore_label_0_is_black_even_in_a_fold_without_it():
    codec = LabelCodec.from_masks([COLOURS[IDS.clip(1)]], ignore_label=0)
    assert codec.labels == (1, 2, 3)
    assert_array_equal(codec.encode(COLOURS[IDS], "a"), IDS.astype(int) - 1)


def test_ids_with_a_palette_are_written_in_its_colours(tmp_path):
    masks = [save(tmp_path / "a.png", IDS), save(tmp_path / "b.png", 0 * IDS)]
    codec, found = encoded(masks, palette=COLOURS[::-1])
    assert_array_equal(found, [IDS, 0 * IDS])
    codec.write(tmp_path / "c.png", IDS)
    assert_array_equal(read_image(tmp_path / "c.png"), COLOURS[::-1][IDS])


def test_palette_files_that_number_their_colours_differently():
    reordered = indexed(3 - IDS, COLOURS[::-1])
    assert_array_equal(encoded([indexed(IDS), reordered, COLOURS[IDS]])[1], [IDS] * 3)
    assert_array_equal(LabelCodec.from_masks([indexed(IDS)]).encode(reordered, "a"), IDS)
    with pytest.raises(ValueError, match="mask 0 is colour-coded but mask 1 holds ids"):
        encoded([COLOURS[IDS], IDS])


def test_optimised_files_among_0_255_masks():
    masks = [BINARY * 255, BINARY > 0, indexed(1 - BINARY, BLACK_WHITE[::-1])]
    codec, found = encoded(masks)
    assert codec == LabelCodec.from_masks(masks[:1])
    assert_array_equal(found, [BINARY] * 3)
    # Here 1 is an id in its own right.
    _, found = encoded([np.uint8([0, 1, 255, 1])[IDS], BINARY > 0], ignore_label=None)
    assert_array_equal(found[1], BINARY)


def test_extending_keeps_old_labels():
    codec = LabelCodec.from_masks([IDS + 5]).extended([IDS])
    assert codec.labels == (0, 1, 2, 3, 5, 6, 7, 8)
    codec = LabelCodec.from_masks([COLOURS[IDS.clip(1)]]).extended([COLOURS[IDS]])
    assert_array_equal(codec.read(COLOURS[IDS], "a"), np.array([3, 0, 1, 2])[IDS])
    with pytest.raises(ValueError, match="ignore_label=255"):
        LabelCodec.from_masks([IDS]).extended([BINARY * 255])


def drawing(*shapes, width=3):
    """Draw (method, points, value) on a ground of 0."""
    image = Image.new("L", (128, 96))
    for method, points, value in shapes:
        getattr(ImageDraw.Draw(image), method)(points, value, width=width)
    return np.asarray(image)


def strokes(values, width):
    lines = [("line", [10, 5 + 10 * i, 90, 9 + 10 * i], value) for i, value in enumerate(values)]
    return drawing(*lines, width=width)


def objects(ids):
    return np.kron(np.reshape(ids, (-1, 10)), np.pad(np.ones((3, 3), int), 1))


@pytest.mark.parametrize(
    ("masks", "message"),
    [
        ([IDS, BINARY * 255], "mask 1 holds 255.*ignore_label=255.*ignore_label=None"),
        ([np.uint16([0, 1, 2, 65535])[IDS]], "ignore_label=65535"),
        ([strokes([1, 2], 3)], "scribbles.*ignore_label=0.*ignore_label=None"),
        ([strokes([1], 3), strokes([2], 3)], "scribbles"),
        ([strokes(range(1, 9), 1)], "scribbles"),
        ([COLOURS[strokes([1, 2, 3], 3)]], "scribbles"),
        ([objects(range(1, 201))], "instances.*mask > 0"),
        ([objects(range(i, i + 30)) for i in range(1, 300, 30)], "instances"),
        ([np.dstack([COLOURS[IDS], BINARY * 255])], "transparent"),
    ],
)
def test_ambiguous_masks_ask_unless_told(masks, message):
    with pytest.raises(ValueError, match=message):
        encoded(masks)
    codec, found = encoded(masks, ignore_label=None)
    assert codec.labels[0] == 0 and min(indices.min() for indices in found) == 0


@pytest.mark.parametrize(
    "mask",
    [
        strokes([1, 1, 1], 1),
        strokes([255, 255], 2),
        drawing(("ellipse", [5, 5, 17, 12], 1), ("ellipse", [50, 50, 58, 66], 2)),
        drawing(("rectangle", [5, 5, 30, 30], 1), ("line", [0, 50, 127, 80], 2)),
        np.random.default_rng(0).integers(20, size=(40, 40)),
        np.random.default_rng(0).choice(range(-1, 10), (60, 60), p=[0.95] + [0.005] * 10),
        np.uint8([0, 85, 170, 255])[IDS],
    ],
    ids=["cracks", "vessels", "seedlings", "house and road", "noise", "points", "greys"],
)
def test_ordinary_masks_pass(mask):
    codec, (found,) = encoded([mask])
    assert_array_equal(codec.decode(found), mask)


DISCS = drawing(("ellipse", [8, 8, 60, 70], 1), ("ellipse", [50, 30, 120, 90], 3))


def blend(colours, how, folder):
    image = Image.fromarray(colours)
    if how == "resized":
        return np.asarray(image.resize((517, 389), Image.NEAREST).resize(image.size, Image.LANCZOS))
    image.save(folder / "a.jpg", quality=85)
    return folder / "a.jpg" if how == "JPEG" else read_image(folder / "a.jpg")


@pytest.mark.parametrize("how", ["JPEG", "once a JPEG", "resized"])
@pytest.mark.parametrize("is_binary", [True, False])
def test_blended_masks_are_refused_or_snapped(tmp_path, how, is_binary):
    truth = np.uint8(DISCS > 0) if is_binary else DISCS
    clean = truth * 255 if is_binary else COLOURS[truth]
    mask = blend(clean, how, tmp_path)
    for options in ({}, {"ignore_label": None}, {"for_training": False}):
        with pytest.raises(ValueError, match=r"JPEG.*palette"):
            LabelCodec.from_masks([mask], **options)
    with pytest.raises(ValueError, match=r"JPEG.*palette"):
        LabelCodec.from_masks([clean]).read(mask, "a")
    codec = LabelCodec.from_masks([mask], palette=BLACK_WHITE if is_binary else COLOURS)
    labels = codec.read(mask, "a")
    assert np.mean(labels == truth) > 0.97 and np.mean((labels != truth) & (labels >= 0)) < 0.002
    assert codec.suffix == ".png"


def test_anti_aliased_cracks_are_refused(tmp_path):
    with pytest.raises(ValueError, match="anti-aliased"):
        encoded([blend(strokes([255, 255], 1), "resized", tmp_path)])


def test_snapping_does_not_hide_a_missing_colour(tmp_path):
    with pytest.raises(ValueError, match="not in the palette"):
        encoded([blend(COLOURS[DISCS], "resized", tmp_path)], palette=COLOURS[:3])


def test_many_thin_classes_among_solid_ones_are_not_blends():
    street = blocks([[0], [1], [2], [3]], 24)
    street[30:70, 2:10] = range(4, 12)
    assert_array_equal(encoded([street])[1][0], street)


def test_faint_ringing_round_a_binary_mask_is_refused():
    rng = np.random.default_rng(0)
    ringing = rng.integers(1, 9, DISCS.shape) * (rng.random(DISCS.shape) < 0.05)
    with pytest.raises(ValueError, match="once was a JPEG"):
        encoded([np.where(DISCS, ringing, 255 - ringing)], ignore_label=None)
