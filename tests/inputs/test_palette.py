import pytest

from skpmg.inputs import LabelCodec, read_palette

PALETTE = {(64, 128, 255): 0, (0, 200, 0): 1, (0, 0, 0): 2}
NAMES = {0: "open sky", 1: "grass", 2: "Void"}
CSV = "name,r,g,b\nopen sky,64,128,255\ngrass,0,200,0\nVoid,0,0,0\n"
TABLES = {
    "csv": CSV,
    "tabs": "64 128 255\topen sky\n0 200 0\t\tgrass\n0 0 0\t\tVoid\n",
    "spaces": "64 128 255 open sky\n0  200 0   grass\n0 0 0 Void",
    "Excel": "\ufeffsep=;\r\n" + CSV.replace(",", ";").replace("\n", ";;\r\n") + ";;;;\r\n",
    "title": "Legend, 2024-01-31 10:30\n\n# made by hand\n" + CSV.replace(",", " , "),
    "quoted": '"open sky","64","128","255"\n"grass","0","200","0"\n"Void","0","0","0"\n',
    "decimals": "open sky;64,0;128.0;2.55e+02\ngrass;0;200;0\nVoid;0;0;0\n",
    "reordered": "Note,B,G,R,Name,ID\nx,0,0,0,Void,2\n,255,128,64,open sky,0\ny,0,200,0,grass,1",
    "spaced heading": "b g r\tname\n255 128 64\topen sky\n0 200 0\tgrass\n0 0 0\tVoid\n",
    "hex": "class,colour\nopen sky,#4080FF\ngrass,#00c800\nVoid,#000000\n",
    "tuples": 'open sky,"(64, 128, 255)"\ngrass,"(0, 200, 0)"\nVoid,"(0, 0, 0)"\n',
    "remarks": 'open sky,64,128,255,a;b\ngrass,0,200,0,"two\nlines"\nVoid,0,0,0,tab\there\n',
}


def save(folder, text, encoding="utf-8"):
    path = folder / "class_dict.csv"
    path.write_bytes(text.encode(encoding))
    return path


@pytest.mark.parametrize("text", TABLES.values(), ids=TABLES)
def test_tables_as_people_save_them(tmp_path, text):
    assert read_palette(save(tmp_path, text)) == (PALETTE, NAMES)


def test_a_name_in_another_encoding_keeps_its_colour(tmp_path):
    path = save(tmp_path, CSV.replace("grass", "forêt"), "cp1252")
    assert read_palette(path).palette == PALETTE


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no colours"),
        (CSV.replace("64,128,255", "n/a,n/a,n/a"), "line 2 is not a class colour"),
        (CSV.replace("0,200,0", ",200,0"), "line 3 is not a class colour"),
        (CSV.replace("200", "0.5"), "line 3 is not a class colour"),
        (CSV.replace("200", "300"), "line 3: .* is not a colour"),
        (CSV.replace("200", "0"), "line 4: .* stands for both 1 and 2"),
        (CSV.replace("grass", '"grass'), "quotes in pairs"),
        ("7 64 128 255 sky\n8 0 200 0 grass\n", "line 1 .*headings"),
    ],
)
def test_no_row_is_skipped_or_guessed(tmp_path, text, message):
    with pytest.raises(ValueError, match=f"class_dict.csv.*{message}"):
        read_palette(save(tmp_path, text))


def test_a_row_named_void_is_void_unless_told_otherwise(tmp_path):
    options = {"palette": save(tmp_path, CSV), "for_training": False}
    assert LabelCodec.from_masks([], **options).ignore_label == 2
    assert LabelCodec.from_masks([], ignore_label=None, **options).ignore_label is None


@pytest.mark.parametrize("palette", [{}, 3, {0: (1, 2, 3)}, {(1, 2, 3): "sky"}, [(0.5, 0, 0)]])
def test_bad_palette(palette):
    with pytest.raises(ValueError, match="palette"):
        LabelCodec.from_masks([], palette=palette, for_training=False)
