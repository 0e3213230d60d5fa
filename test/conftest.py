from pathlib import Path

import pytest
from helpers import run
from hypothesis import settings

from yolov8b_star.arm import Arm
from yolov8b_star.config import SimConfig
from yolov8b_star.sim.orchard import plant
from yolov8b_star.sim.station import choose_stations

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the measured trees and orchard photos in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def arm():
    return Arm()


@pytest.fixture(scope="session")
def orchard():
    return plant(SimConfig())


@pytest.fixture(scope="session")
def station(orchard):
    return choose_stations(orchard, 1)[0]


@pytest.fixture(scope="session")
def renders(tmp_path_factory):
    """Pictures of two trees that the shipped weights have not seen."""
    folder = tmp_path_factory.mktemp("renders")
    assert run("render", "--trees", 2, "--seed", 8, "--out", folder).returncode == 0
    return folder
