"""The `yolov8b-star` command. Each command imports its libraries only when it runs."""
