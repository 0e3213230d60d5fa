"""`python -m yolov8b_star`."""

from yolov8b_star.cli.main import main

main()
