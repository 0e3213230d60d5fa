"""How soon the localizer notices a camera that has been knocked."""

from collections.abc import Callable

import numpy as np
from scipy.spatial.transform import Rotation

from yolov8b_star.arm import Arm
from yolov8b_star.config import SimConfig
from yolov8b_star.errors import HarvestError
from yolov8b_star.geometry import pose, unit
from yolov8b_star.perception.localizer import Localizer
from yolov8b_star.sim import camera
from yolov8b_star.sim.meshes import dress
from yolov8b_star.sim.orchard import plant, stream
from yolov8b_star.sim.raster import Light, Renderer
from yolov8b_star.sim.station import RIGS, choose_stations
from yolov8b_star.values import ArmState, Array, Detections, Mount

TURN, KNOCK_AT, WATCHED_FOR = np.radians(2), 0.6, 3.0
REACHING = np.radians([10, -100, 110, -150, -90, 0])
SWING_TIME = 2.0
"""Between the start and REACHING, which takes the tool to about its top speed."""
_NOTHING = Detections(np.zeros((0, 4)), np.zeros(0), ())


def knock_delays(scenario: SimConfig, arm: Arm) -> dict[str, float]:
    """Seconds to notice a turn about a random axis, for each mount with the arm resting and moving.

    Infinite if it goes unnoticed, and negative after a false alarm.
    """
    orchard = plant(scenario)
    renderer, station = Renderer(orchard, dress(orchard), arm), choose_stations(orchard, 1)[0]
    still, random = np.tile(np.eye(4), (len(orchard.boughs), 1, 1)), stream(orchard.seed, "camera")

    def delay(mount: Mount, joints_at: Callable[[float], Array]) -> float:
        localizer = Localizer(camera.imperfect_calibration(scenario.seed, mount).camera_mount, arm)
        knock = pose(Rotation.from_rotvec(TURN * unit(random.normal(size=3))).as_matrix(), 0)
        for time in np.arange(0, KNOCK_AT + WATCHED_FOR, 1 / camera.RATE).tolist():
            joints = joints_at(time)
            eye = (
                station @ arm.base_from_camera(RIGS[mount].camera, joints) @ (knock if time >= KNOCK_AT else np.eye(4))
            )
            bodies = station @ arm.bodies(joints)
            picture = renderer.draw(still, orchard.tree.fruit_centres, bodies, eye, camera.INTRINSICS, Light())
            try:
                localizer(camera.sense(time, picture.rgb, picture.depth, random), _NOTHING, ArmState(time, joints))
            except HarvestError:
                return time - KNOCK_AT
        return np.inf

    def swinging(start: Array, end: Array) -> Callable[[float], Array]:
        phase = random.uniform(0, 2 * np.pi)
        return lambda time: start + (end - start) * (1 - np.cos(np.pi * time / SWING_TIME + phase)) / 2

    delays = {}
    for mount, (_, start) in RIGS.items():
        delays[f"{mount}, resting"] = delay(mount, swinging(start, start))
        delays[f"{mount}, moving"] = delay(mount, swinging(start, REACHING))
    return delays
