"""The ROS 2 wiring: nodes convert messages and call the core."""
