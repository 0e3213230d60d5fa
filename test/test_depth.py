"""3D fruit from single frames: through Python, and through `detect` on depth images and bags."""

import csv
import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import run
from PIL import Image
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore
from scipy.spatial import KDTree

from yolov8b_star.config import CropConfig
from yolov8b_star.geometry import transform
from yolov8b_star.images import read_depth, read_rgb
from yolov8b_star.lens import save_lens
from yolov8b_star.perception.snapshot import locate_fruit
from yolov8b_star.sim import camera
from yolov8b_star.sim.meshes import dress
from yolov8b_star.sim.raster import Light, Renderer
from yolov8b_star.sim.station import BASE_FROM_CAMERA
from yolov8b_star.values import Detections, Frame, Intrinsics

LENS, RADIUS, RED, YELLOW_GREEN = camera.INTRINSICS, 0.035, (210, 50, 30), (170, 200, 40)
TYPES = get_typestore(Stores.ROS2_JAZZY)


def photograph(centres, lens=LENS, colour=RED):
    """Balls before a leafy wall, by exact ray casting, and the boxes round all that is in the image of each."""
    pixels = np.mgrid[: lens.height, : lens.width][::-1].reshape(2, -1).T.astype(float)
    flat = cv2.undistortPoints(pixels[:, None], lens.matrix, np.array(lens.distortion or [0.0] * 4))[:, 0]
    rays, depth, boxes = np.column_stack([flat, np.ones(len(flat))]), np.full(len(flat), 1.6), []
    for centre in np.array(centres):
        square, along = (rays**2).sum(axis=1), rays @ centre
        inside = along**2 - square * (centre @ centre - RADIUS**2)
        hit = inside > 0
        depth[hit] = np.minimum(depth[hit], (along[hit] - np.sqrt(inside[hit])) / square[hit])
        boxes.append([*pixels[hit].min(axis=0), *pixels[hit].max(axis=0) + 1])
    depth = depth.reshape(lens.height, lens.width).astype(np.float32)
    rgb = np.where(depth[..., None] < 1.6, colour, (40, 90, 40)).astype(np.uint8)
    frame = camera.sense(0.0, rgb, depth, np.random.default_rng(0), lens)
    return frame, Detections(np.array(boxes), np.ones(len(boxes)), ("fruit",) * len(boxes))


def errors_of(centres, frame, boxes):
    return np.linalg.norm([fruit.centre for fruit in locate_fruit(frame, boxes)] - np.array(centres), axis=1)


@pytest.mark.parametrize(
    "centres",
    [
        pytest.param([(0.35, -0.25, 0.8)], id="off centre"),
        pytest.param([(0, 0, 0.8), (0.05, 0, 0.85), (-0.07, 0, 0.8)], id="touching"),
        pytest.param([(0.545, 0, 0.8), (0, -0.4, 0.8)], id="cut by the edge"),
    ],
)
def test_centres_are_within_millimetres(centres):
    assert errors_of(centres, *photograph(centres)).max() < 0.004


def test_a_leaf_over_the_middle_and_holes_in_depth_do_not_move_the_centre():
    frame, boxes = photograph([(0, 0, 0.8)])
    frame.rgb[200:280, 312:328], frame.depth[200:280, 312:328] = (50, 120, 40), 0.7
    frame.depth[np.random.default_rng(0).random(frame.depth.shape) < 0.4] = np.nan
    assert errors_of([(0, 0, 0.8)], frame, boxes)[0] < 0.004
    assert locate_fruit(frame, boxes)[0].visible == pytest.approx(0.52, abs=0.12)
    frame.depth[210:270, 290:350] = 0
    assert locate_fruit(frame, boxes) == [None]


def test_a_lenss_distortion_is_undone():
    centres, bent = [(0.4, 0.27, 0.8)], replace(LENS, distortion=(-0.15, 0.03, 0.0, 0.0, 0.0))
    frame, boxes = photograph(centres, bent)
    assert errors_of(centres, frame, boxes)[0] < 0.005
    assert errors_of(centres, replace(frame, intrinsics=LENS), boxes)[0] > 0.015


def test_ripeness_follows_the_crops_colours_or_the_detectors_classes():
    frame, boxes = photograph([(0, 0, 0.8)], colour=YELLOW_GREEN)

    def ripeness(label="fruit", **crop):
        return locate_fruit(frame, replace(boxes, labels=(label,)), crop=CropConfig(**crop))[0].ripeness

    assert ripeness() < 0.1 < 0.9 < ripeness(ripe_hue_from=60, ripe_hue_to=90)
    assert [ripeness(label, ripe_classes="Mature") for label in ("mature", "young")] == [1, 0]


def test_real_apples_are_sized_better_from_boxes_than_their_source_does_from_masks(data):
    folder, errors = data / "apples_rgbd", {"NO": [], "YES": []}
    given = json.loads((folder / "intrinsics.json").read_text())
    lens = Intrinsics(*(given[key] for key in ("width", "height", "fx", "fy", "cx", "cy")))
    apples = [
        row for row in csv.DictReader((folder / "fruit.csv").read_text().splitlines()) if row["fruit_id"].isdigit()
    ]
    for name in {row["frame"] for row in apples}:
        rows, photo = [row for row in apples if row["frame"] == name], folder / f"color/{name}.jpg"
        rgb = read_rgb(photo) if photo.exists() else np.full((1080, 1920, 3), 128, np.uint8)
        boxes = np.array([[row[key] for key in ("x0", "y0", "x1", "y1")] for row in rows], float)
        frame = Frame(0.0, rgb, read_depth(folder / f"depth/{name}.png"), lens)
        fruits = locate_fruit(frame, Detections(boxes, np.ones(len(rows)), ("apple",) * len(rows)))
        for row, fruit in zip(rows, fruits, strict=True):
            true = max(float(row["caliber_mm"]), float(row["height_mm"]))
            errors[row["occluded"]].append(abs(1000 * fruit.diameter - true))
    clear, occluded = np.array(errors["NO"]), np.array(errors["YES"])
    print(f"Mean error: {clear.mean():.1f} mm clear, {occluded.mean():.1f} mm occluded")
    assert (len(clear), len(occluded)) == (54, 102)
    assert clear.mean() < 3.8
    assert occluded.mean() < 6.1


@pytest.fixture(scope="module")
def shot(orchard, station):
    """Colour, depth in millimetres, and the true centres in the optical frame."""
    still, eye = np.tile(np.eye(4), (len(orchard.boughs), 1, 1)), station @ BASE_FROM_CAMERA
    centres = orchard.tree.fruit_centres
    picture = Renderer(orchard, dress(orchard), None).draw(still, centres, still[:0], eye, LENS, Light())
    frame = camera.sense(0.0, picture.rgb, picture.depth, np.random.default_rng(0))
    return frame.rgb, np.round(frame.depth * 1000).astype(np.uint16), transform(np.linalg.inv(eye), centres)


def detect(*arguments, cwd):
    result = run("detect", *arguments, "--json", cwd=cwd)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def positions(line):
    return np.array([fruit["position_m"] for fruit in line["fruits"] if fruit["position_m"]])


@pytest.fixture
def files(shot, tmp_path):
    Image.fromarray(shot[0]).save(tmp_path / "colour.png")
    Image.fromarray(shot[1]).save(tmp_path / "depth.png")
    save_lens(LENS, tmp_path / "lens.yaml")
    return ["colour.png", "--depth", "depth.png", "--camera-info", "lens.yaml"]


def test_detect_places_fruit_in_the_optical_frame_or_the_calibrations(shot, files, tmp_path):
    camera.imperfect_calibration(0).save(tmp_path / "camera.yaml")
    (plain,), (based,) = detect(*files, cwd=tmp_path), detect(*files, "--calibration", "camera.yaml", cwd=tmp_path)
    assert len(positions(plain)) > 20
    assert np.median(KDTree(shot[2]).query(positions(plain))[0]) < 0.012  # Most are far beyond the arm's range.
    assert based["position_frame"] == "base_link"
    assert positions(based) == pytest.approx(transform(BASE_FROM_CAMERA, positions(plain)), abs=0.008)


def test_depth_or_a_lens_of_another_size_is_refused_with_the_drivers_setting(shot, files, tmp_path):
    save_lens(replace(LENS, width=1280, height=720), tmp_path / "lens.yaml")
    assert "rgb_camera.color_profile" in run("detect", *files, cwd=tmp_path).stderr
    Image.fromarray(shot[1][:400]).save(tmp_path / "depth.png")
    result = run("detect", *files, cwd=tmp_path)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "align_depth.enable:=true" in result.stderr
    assert not (tmp_path / "runs").exists()


def message(kind, frame_number, frame_id=camera.CAMERA_FRAME, **fields):
    stamp = TYPES.types["builtin_interfaces/msg/Time"](100 + frame_number, 0)
    return TYPES.types[f"sensor_msgs/msg/{kind}"](TYPES.types["std_msgs/msg/Header"](stamp, frame_id), **fields)


def raw(pixels, encoding, padding=0, **header):
    rows = np.pad(np.ascontiguousarray(pixels).reshape(len(pixels), -1).view(np.uint8), ((0, 0), (0, padding)))
    layout = {"height": 480, "width": 640, "is_bigendian": int(pixels.dtype.byteorder == ">"), "step": rows.shape[1]}
    return lambda number: message("Image", number, encoding=encoding, data=rows.ravel(), **layout, **header)


def packed(pixels, name, prefix=0):
    data = np.append(np.zeros(prefix, np.uint8), cv2.imencode(".png", pixels)[1])
    return lambda number: message("CompressedImage", number, format=name, data=data)


def write_bag(path, storage, colour, depth):
    def info(number):
        corner = TYPES.types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)
        lens = {"d": np.zeros(5), "k": LENS.matrix.ravel(), "r": np.eye(3).ravel(), "p": np.zeros(12)}
        rest = {"distortion_model": "plumb_bob", "binning_x": 0, "binning_y": 0, "roi": corner}
        return message("CameraInfo", number, height=480, width=640, **lens, **rest)

    with Writer(path, version=9, storage_plugin=storage) as writer:
        for topic, make in {
            "/cam/color/image": colour,
            "/cam/depth/image": depth,
            "/cam/color/camera_info": info,
        }.items():
            connection = writer.add_connection(topic, make(0).__msgtype__, typestore=TYPES)
            for number in range(2):
                writer.write(connection, number * 10**9, TYPES.serialize_cdr(make(number), connection.msgtype))


def test_every_encoding_and_storage_gives_the_same_fruit(shot, files, tmp_path):
    rgb, millimetres, _ = shot
    metres = np.where(millimetres > 0, millimetres * np.float32(0.001), np.float32(np.nan))
    bags = {
        "plain": (StoragePlugin.MCAP, raw(rgb, "rgb8"), raw(millimetres, "16UC1")),
        "padded": (StoragePlugin.SQLITE3, raw(rgb[..., ::-1], "bgr8", 8), raw(millimetres.astype(">u2"), "16UC1", 6)),
        "zed": (StoragePlugin.MCAP, raw(rgb[..., [2, 1, 0, 0]], "bgra8"), raw(metres, "32FC1", 16)),
        "packed": (
            StoragePlugin.SQLITE3,
            packed(rgb[..., ::-1], "rgb8; png compressed bgr8"),
            packed(millimetres, "16UC1; compressedDepth png", 12),
        ),
    }
    for name, contents in bags.items():
        write_bag(tmp_path / name, *contents)
    (expected,), lines = detect(*files, cwd=tmp_path), detect(*bags, cwd=tmp_path)
    assert [line["time_s"] for line in lines] == [100, 101] * 4
    assert all(line["fruits"] == expected["fruits"] for line in lines)


def test_a_bag_with_unaligned_depth_or_cut_short_is_refused(shot, tmp_path):
    write_bag(tmp_path / "b", StoragePlugin.MCAP, raw(shot[0], "rgb8"), raw(shot[1], "16UC1", frame_id="depth_frame"))
    assert "align_depth.enable:=true" in run("detect", "b", cwd=tmp_path).stderr
    part = next((tmp_path / "b").glob("*.mcap"))
    part.write_bytes(part.read_bytes()[:500_000])
    result = run("detect", "b", cwd=tmp_path)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "mcap recover" in result.stderr
