"""The stack's own topics, relative to its namespace."""

DETECTIONS, DRAWING, FRUITS = "fruits/detections", "fruits/image", "fruits/poses"
CANOPY, FREE_SPACE, TRACKS, FORECAST = "canopy/points", "canopy/free", "canopy/tracks", "canopy/forecast"
PLAN, MARKERS, HOLDING, GOAL = "plan/trajectory", "plan/markers", "plan/holding", "goal_pose"
STATION, DRIVING = "station", -1
"""The number of the platform's stop, from 0, or DRIVING while it may move."""
