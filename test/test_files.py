"""The files that users write or keep: configs, calibrations, trees and data sets."""

import re

import numpy as np
import pytest
import yaml
from helpers import HEADER, ROOT, run, write_tree
from hypothesis import given
from hypothesis import strategies as st

from yolov8b_star.calibration.file import Calibration
from yolov8b_star.calibration.recording import read_pairs
from yolov8b_star.config import Config, load_config
from yolov8b_star.errors import HarvestError
from yolov8b_star.lens import load_lens
from yolov8b_star.perception.dataset import DataSet
from yolov8b_star.sim.tree import read_tree

WOOD, FRUIT = [(0, 0, 0, 0, 0, 1.5, 0.04), (0, 0, 1.5, -0.25, 0.5, 0.125, 0.005)], [(0, 0.3, 1.5, 0, 0, -0.06, 0.03)]
CALIBRATION = """format: 1
mount: eye-to-hand
parent_frame: base_link
camera_frame: camera_color_optical_frame
translation_m: [-0.8, 0.4, 0.45]
quaternion_xyzw: [-0.5, 0.5, -0.5, 0.5]
"""


def test_the_shipped_config_lists_every_default_with_its_description():
    text = (ROOT / "config/harvest.yaml").read_text()
    assert text == run("config").stdout, "run `./run config > config/harvest.yaml`"
    assert yaml.safe_load(text) == Config().model_dump()


@given(text=st.text(st.characters(exclude_categories=["Cs"]), max_size=12), small=st.floats(0, 0.1))
def test_a_saved_config_reads_back_whatever_its_text(tmp_path_factory, text, small):
    config = Config().changed({"crop.ripe_classes": text, "planner.margin": small, "planner.keep_out": [[small] * 6]})
    config.save(path := tmp_path_factory.mktemp("saved") / "config.yaml")
    assert load_config(path) == config


YAML_READERS = {
    "planner:\n  margin: 0.02\nsim:\n  wind: gusty\nhardware:\n  bin_rim: [0.1, -0.5, 0.0]\n": load_config,
    CALIBRATION + "held_out_error_mm: 1.5\n": Calibration.load,
    "width: 640\nheight: 480\nk: [500.5, 0, 320.5, 0, 500.5, 240.5, 0, 0, 1]\n": load_lens,
    "val: images\nnames: [Ripe, Green]\n": lambda path: DataSet(path).names,
}


@pytest.mark.parametrize("clean", YAML_READERS, ids=["config", "calibration", "lens", "data set"])
@given(
    ending=st.sampled_from(["\n", "\r\n", "\n\n", " \n"]),
    top=st.sampled_from(["", "\ufeff", "# Row 4\n", "Row 4, north side\n\n"]),
    upper=st.booleans(),
    lists=st.sampled_from([(".", ", "), (".", "; "), (",", "; "), (",", ";"), (",", ", ")]),
)
def test_a_yaml_file_reads_the_same_however_it_was_saved_or_the_cause_is_named(
    tmp_path_factory, clean, ending, top, upper, lists
):
    path = tmp_path_factory.mktemp("é è") / "my file.yaml"
    path.write_text(clean)
    expected, text = YAML_READERS[clean](path), clean
    if "names" not in clean:
        text = text.replace(", ", lists[1]).replace(".", lists[0])
    text = re.sub(r"\w+:", lambda key: key[0].upper(), text) if upper else text
    path.write_bytes((top + text.replace("\n", ending)).encode())
    if top.startswith("Row") or (lists != (".", ", ") and "names" not in clean):
        with pytest.raises(HarvestError, match=r"before a title|decimal points"):
            YAML_READERS[clean](path)
    else:
        assert YAML_READERS[clean](path) == expected


@given(box=st.tuples(*[st.integers(1, 999)] * 4), comma=st.booleans(), gap=st.sampled_from([" ", ";", "\t", "; "]))
def test_a_label_reads_the_same_however_it_was_saved(tmp_path_factory, box, comma, gap):
    x, y, width, height = np.array(box) / 1000
    line = gap.join(map(str, (0, x, y, width, height))).replace(".", "," if comma else ".")
    files = {"data.yaml": "val: images\nnames: [a]", "images/é x.png": "", "labels/é x.txt": f"\ufeff\r\n{line} \r\n"}
    [sample] = write_files(tmp_path_factory.mktemp("set"), files).read("val")
    expected = np.clip([x - width / 2, y - height / 2, x + width / 2, y + height / 2], 0, 1)
    assert sample.boxes_xyxy[0] == pytest.approx(expected)


@given(seed=st.integers(0, 10**6), style=st.sampled_from([(",", "."), (";", ","), ("\t", ".")]), upper=st.booleans())
def test_pose_pairs_read_the_same_however_they_were_saved(tmp_path_factory, seed, style, upper):
    values = np.random.default_rng(seed).uniform(0.1, 1, (7, 12))
    names = [f"{pose}_{axis}" for pose in ("base_ee", "cam_board") for axis in ("x", "y", "z", "rx", "ry", "rz")]
    text = "\r\n\r\n".join(style[0].join(map(str, row)).replace(".", style[1]) for row in [["Poses"], names, *values])
    path = tmp_path_factory.mktemp("pairs") / "pairs.csv"
    path.write_bytes(("\ufeff" + (text.upper() if upper else text)).encode())
    pairs = read_pairs(path)
    assert np.hstack([pairs.base_from_flange[:, :3, 3], pairs.camera_from_board[:, :3, 3]]) == pytest.approx(
        values[:, [0, 1, 2, 6, 7, 8]]
    )


def test_a_yaml_bomb_or_a_huge_file_is_refused(tmp_path):
    path = tmp_path / "c.yaml"
    laughs = ", ".join(f"&a{n} [{f'*a{n - 1}, ' * 9 if n else 1}]" for n in range(30))
    for text in (f"planner: {{margin: [{laughs}]}}", "a: " + "[" * 5000, "a: 1\n" * 250_000):
        path.write_text(text)
        with pytest.raises(HarvestError):
            load_config(path)


def test_a_config_reads_in_any_case_and_its_paths_count_from_its_folder(tmp_path):
    (tmp_path / "c.yaml").write_bytes(
        b"\xef\xbb\xbfPlanner:\r\n  Margin: 0.02\r\n\r\nsway:\r\nsim:\r\n  tree: a_branches.csv\r\n  seed: 1"
    )
    config = load_config(tmp_path / "c.yaml", {"sim.seed": 7, "sim.wind": None})
    assert (config.planner.margin, config.sim.seed, config.sim.wind) == (0.02, 7, "breeze")
    assert config.sim.tree == str(tmp_path / "a_branches.csv")
    assert Config().changed(config.parameters()) == config


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("planner: {margn: 1}", "unknown key planner.margn; use one of margin"),
        ("planer: {}", "unknown key planer"),
        ("planner: {speed: 3}", "planner.speed is 3"),
        ("planner: {margin: .nan}", "planner.margin"),
        ("sim: {seed: 1}\nsim: {wind: calm}", "line 2: sim is given twice"),
        ("format: 2", "format is 2"),
        ("- a", "key: value"),
        ("a: [", "fix the YAML"),
    ],
)
def test_a_bad_config_is_explained(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(HarvestError, match=message):
        load_config(tmp_path / "c.yaml")


def test_a_format_1_calibration_opens_and_survives_saving(tmp_path):
    (tmp_path / "a.yaml").write_text(CALIBRATION)
    calibration = Calibration.load(tmp_path / "a.yaml")
    assert calibration.parent_from_camera @ (0.1, 0.2, 1, 1) == pytest.approx((0.2, 0.3, 0.25, 1))
    calibration.save(tmp_path / "b.yaml")
    assert Calibration.load(tmp_path / "b.yaml") == calibration


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("-0.8,", "-800,", "millimetres"),
        ("-0.5, 0.5]", "0, 0]", "length 1"),
        ("base_link", "base", "base_link"),
        ("format: 1\n", "", "format is missing"),
    ],
)
def test_a_bad_calibration_is_explained(tmp_path, old, new, message):
    (tmp_path / "a.yaml").write_text(CALIBRATION.replace(old, new))
    with pytest.raises(HarvestError, match=message):
        _ = Calibration.load(tmp_path / "a.yaml").camera_mount


@given(
    style=st.sampled_from([(",", "."), (";", "."), (";", ","), ("\t", ","), (" ", "."), (", ", ".")]),
    ending=st.sampled_from(["\n", "\r\n", "\n\n"]),
    top=st.sampled_from(["", "\ufeff", "Tree 4, row 2\n\n"]),
    order=st.permutations(range(7)),
    upper=st.booleans(),
)
def test_a_tree_reads_the_same_however_it_was_saved(tmp_path_factory, style, ending, top, order, upper):
    path = write_tree(tmp_path_factory.mktemp("tree"), WOOD, FRUIT)
    rows = [line.split(",") for line in path.read_text().splitlines()]
    text = ending.join(style[0].join(row[column].replace(".", style[1]) for column in order) for row in rows)
    path.write_bytes((top + (text.upper() if upper else text)).encode())
    tree = read_tree(path)
    assert np.column_stack([tree.starts, tree.vectors, tree.radii]).tolist() == [list(row) for row in WOOD]
    assert tree.fruit_centres[0] == pytest.approx((0, 0.3, 1.47))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header"),
        (HEADER, "no rows"),
        (HEADER + "0,0,0,0,0,1", "line 2: r is ''"),
        (HEADER + "0,0,0,0,0,nan,0.1", "line 2: vz is nan"),
        (HEADER + "0,0,0,0,0,1500,40", "give metres"),
        (HEADER + "0,0,0,0,0,1,5,0,04", "decimal commas"),
        (HEADER + "0,0,0,0,0,1,-0.1", "above 0"),
        (HEADER + "0,0,0,0,0,1,0.1\n" * 10_001, "limit of 10000"),
    ],
    ids=range(8),
)
def test_a_bad_tree_is_explained(tmp_path, text, message):
    path = write_tree(tmp_path, WOOD, FRUIT)
    path.write_text(text)
    with pytest.raises(HarvestError, match=message):
        read_tree(path)


@pytest.mark.parametrize(
    ("line", "message"), [("0 320 240 20 20", "out of range"), ("3 .5 .5 .1 .1", "class 3"), ("0 .5 .5", "expected")]
)
def test_a_bad_label_names_its_file_and_line(tmp_path, line, message):
    files = {"data.yaml": "val: images\nnames: [a]", "images/x.png": "", "labels/x.txt": f"0 .5 .5 .1 .1\n{line}"}
    with pytest.raises(HarvestError, match=f"x.txt, line 2: .*{message}"):
        write_files(tmp_path, files).read("val")


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return DataSet(folder / "data.yaml")


@pytest.mark.parametrize("entry", ["valid/images", "../valid/images", "valid\\images", "list.txt", "[valid/images]"])
@pytest.mark.parametrize("label", ["1 .5 .5 .2 .4", "\ufeff1;0,5;0,5;0,2;0,4\r\n\r\n", "1 .4 .3 .6 .5 .5 .7"])
def test_a_data_set_reads_the_same_from_other_tools(tmp_path, entry, label):
    files = {"valid/images/x.JPG": "", "valid/labels/x.txt": label, "list.txt": "./valid/images/x.JPG\n"}
    data = write_files(tmp_path / "set", {"data.yaml": f"val: {entry}\nnames: [7, Ripe]", **files})
    [sample] = data.read("val")
    assert (data.names, sample.classes.tolist()) == (["7", "Ripe"], [1])
    assert sample.boxes_xyxy[0] == pytest.approx((0.4, 0.3, 0.6, 0.7))


def test_missing_and_empty_label_files_are_named(tmp_path, capsys):
    files = {"data.yaml": "val: images\nnames: [a]", "images/x.png": "", "images/y.png": "", "labels/x.txt": ""}
    data = write_files(tmp_path, files)
    with pytest.raises(HarvestError, match=r"y\.txt: missing"):
        data.read("val")
    with pytest.raises(HarvestError, match=r"is empty, from .*x\.txt"):
        write_files(tmp_path, {"labels/y.txt": "\n"}).read("val")
    assert len(write_files(tmp_path, {"labels/y.txt": "0 .5 .5 .1 .1"}).read("val")) == 2
    assert "x.txt" in capsys.readouterr().err
