<?xml version="1.0"?>
<package format="3">
  <name>stand_in_msgs</name>
  <version>0.0.0</version>
  <description>For the tests' stand-in drivers: the fields of the makers' types that the shipped profiles name.</description>
  <maintainer email="maintainers@example.org">The yolov8b_star maintainers</maintainer>
  <license>AGPL-3.0-only</license>
  <buildtool_depend>ament_cmake</buildtool_depend>
  <buildtool_depend>rosidl_default_generators</buildtool_depend>
  <member_of_group>rosidl_interface_packages</member_of_group>
  <export><build_type>ament_cmake</build_type></export>
</package>
