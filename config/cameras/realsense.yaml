format: 1
colour: camera/camera/color/image_raw
depth: camera/camera/aligned_depth_to_color/image_raw
info: camera/camera/color/camera_info
advice: run `ros2 launch realsense2_camera rs_launch.py align_depth.enable:=true enable_sync:=true`, on USB 3
