# For zed_wrapper 5.1 or newer. Before it, colour was rgb/image_rect_color, and its info rgb/camera_info.
format: 1
colour: zed/zed_node/rgb/color/rect/image
depth: zed/zed_node/depth/depth_registered
info: zed/zed_node/rgb/color/rect/camera_info
advice: run `ros2 launch zed_wrapper zed_camera.launch.py camera_model:=MODEL publish_tf:=false`
