"""Build the pinned environment with the standard library alone.

Every step can be repeated and leaves a stamp only once it is complete, so an interrupted set-up
carries on from the step that it was in. The folder is named after a hash of the pins: checkouts
with the same pins share one environment, and a changed pin builds a new one.
"""

import fcntl
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

PINS = Path(__file__).resolve().parent
CHECKOUT = PINS.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "yolov8b_star"
PYTHON = "python3.11"
RATTLER = "py-rattler==0.30.0"
INSTALL_MICROMAMBA = """
import asyncio, sys, rattler
async def main():
    records = await rattler.solve(["conda-forge"], ["micromamba"], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, sys.argv[1])
asyncio.run(main())
"""


def _digest() -> str:
    files = sorted([*PINS.glob("*.txt"), *(p for p in (PINS / "interfaces").rglob("*") if p.is_file())])
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:10]


PREFIX = CACHE / f"env-{_digest()}"
SITE = PREFIX / "lib" / PYTHON / "site-packages"
INTERFACES = PREFIX / "interfaces"


def variables() -> dict[str, str]:
    """The process environment in which the pinned packages run, free of any sourced ROS install."""
    foreign = ("PYTHON", "AMENT_", "COLCON_", "CMAKE_PREFIX", "RMW_IMPLEMENTATION", "GZ_CONFIG", "GZ_SIM_", "OGRE")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
    libraries = [INTERFACES / "lib", PREFIX / "lib", *sorted(SITE.glob("ros_*.libs"))]
    return inherited | {
        "PATH": f"{PREFIX / 'bin'}:{os.environ.get('PATH', os.defpath)}",
        "PYTHONPATH": f"{CHECKOUT}:{INTERFACES / 'lib' / PYTHON / 'site-packages'}",
        "PYTHONNOUSERSITE": "1",
        "LD_LIBRARY_PATH": ":".join(map(str, libraries)),
        "CONDA_PREFIX": str(PREFIX),
        "AMENT_PREFIX_PATH": f"{INTERFACES}:{PREFIX}",
        "CMAKE_PREFIX_PATH": f"{INTERFACES}:{PREFIX}",
        # Without this the ROS wheels re-execute every Python start, which breaks `gz sim`.
        "_ROS_WHEELS_BOOTSTRAP_COMPLETE": "1",
    }


def _call(*command: object, inside: bool = False) -> None:
    words = [str(word) for word in command]
    subprocess.run(words, check=True, stdout=sys.stderr, env=variables() if inside else None)


def _micromamba() -> str:
    if found := shutil.which("micromamba"):
        return found
    home = CACHE / "micromamba"
    if not (home / "complete").exists():
        shutil.rmtree(home, ignore_errors=True)
        _call(sys.executable, "-m", "venv", home / "venv")
        _call(home / "venv/bin/python", "-m", "pip", "install", RATTLER)
        _call(home / "venv/bin/python", "-c", INSTALL_MICROMAMBA, home / "tool")
        (home / "complete").touch()
    return str(home / "tool/bin/micromamba")


def _conda(verb: str, *lists: str) -> None:
    files = [word for name in lists for word in ("--file", PINS / name)]
    options = ["--yes", "--no-rc", "--root-prefix", CACHE / "mamba", "--prefix", PREFIX, "--channel", "conda-forge"]
    _call(_micromamba(), verb, *options, *files)


def _pip(*lists: str) -> None:
    files = [word for name in lists for word in ("--requirement", PINS / name)]
    _call(PREFIX / "bin/python", "-m", "pip", "install", "--root-user-action=ignore", *files, inside=True)


def _gazebo() -> None:
    shutil.rmtree(PREFIX, ignore_errors=True)
    _conda("create", "conda.txt")


def _libraries() -> None:
    _pip("pip.txt")
    command = PREFIX / "bin" / "yolov8b-star"
    command.write_text('#!/bin/sh\nexec python -P -m yolov8b_star "$@"\n')
    command.chmod(0o755)


def _interfaces() -> None:
    # The wheels' CMake files name the include folders of the machine that built them.
    for path in (PREFIX / "share").glob("*/cmake/*rosidl_generator_pyExport.cmake"):
        path.write_text(re.sub(r"/opt/python/cp3[^/]*", str(PREFIX), path.read_text()))
    work = PREFIX / "interfaces-build"
    shutil.rmtree(work, ignore_errors=True)
    places = ["--base-paths", PINS / "interfaces", "--build-base", work, "--install-base", INTERFACES]
    cmake = ["-DBUILD_TESTING=OFF", f"-DPython3_EXECUTABLE={PREFIX / 'bin/python'}", "-Wno-dev", "-Wno-deprecated"]
    _call("colcon", "--log-base", work, "build", "--merge-install", *places, "--cmake-args", *cmake, inside=True)
    shutil.rmtree(work)


def _training_tools() -> None:
    _conda("install", "conda.txt", "conda-train.txt")
    _pip("pip.txt", "pip-train.txt")


STEPS = [
    (_gazebo, "Python, Gazebo and compilers"),
    (_libraries, "ROS 2 and the Python libraries"),
    (_interfaces, "the ROS interface packages"),
    (_training_tools, "the training and test tools"),
]


def prepare(with_training_tools: bool) -> dict[str, str]:
    """Run the steps that are not yet complete, and return the environment's variables."""
    steps = STEPS if with_training_tools else STEPS[:-1]
    stamps = [PREFIX / f"complete{step.__name__}" for step, _ in steps]
    if all(stamp.exists() for stamp in stamps):
        return variables()
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        sys.exit("error: the pinned environment needs x86-64 Linux; elsewhere, install with `pip install .`")
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        print(f"Setting up {PREFIX}. This happens once.", file=sys.stderr)
        fcntl.flock(lock, fcntl.LOCK_EX)
        for index, (step, title) in enumerate(steps):
            if stamps[index].exists():
                continue
            print(f"\n[{index + 1}/{len(steps)}] Installing {title}", file=sys.stderr)
            try:
                step()
            except subprocess.CalledProcessError:
                sys.exit(f"error: could not install {title} (see above); check the network and disk, then run again")
            stamps[index].touch()
    return variables()
