# For the Gemini 330 series.
format: 1
colour: camera/color/image_raw
depth: camera/depth/image_raw
info: camera/color/camera_info
advice: run `ros2 launch orbbec_camera gemini_330_series.launch.py depth_registration:=true`
