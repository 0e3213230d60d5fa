"""`python -m yolov8b_star.ros NAME [--ros-args ...]` runs one node."""

import sys

from yolov8b_star.ros.node import run_node

run_node(sys.argv[1])
