<?xml version="1.0"?>
<!-- The harvester: a UR5e or an xArm6 with a suction tool, on a platform with a bin and a camera mast.
     x points at the tree. The stack reads two frames by name: `tool_tip`, whose z axis leaves
     the cup, and `bin_rim`, the middle of the bin's opening. -->
<robot name="harvester" xmlns:xacro="http://www.ros.org/wiki/xacro">
  <xacro:arg name="robot" default="ur5e"/>
  <xacro:include filename="parts.xacro"/>
  <xacro:include filename="$(arg robot).xacro"/>
  <material name="deck"><color rgba="0.33 0.35 0.38 1"/></material>
  <material name="crate"><color rgba="0.16 0.3 0.6 1"/></material>

  <xacro:macro name="slab" params="xyz size colour">
    <xacro:solid xyz="${xyz}" colour="${colour}"><box size="${size}"/></xacro:solid>
  </xacro:macro>

  <link name="tool">
    <xacro:tube xyz="0 0 0.15" radius="0.022" length="0.3" colour="dark"/>
    <xacro:mass kg="0.5" xyz="0 0 0.15" radius="0.022" length="0.3"/>
  </link>
  <link name="tool_tip"/>
  <xacro:weld parent="tool0" child="tool"/>
  <xacro:weld parent="tool" child="tool_tip" xyz="0 0 0.3"/>

  <link name="platform">
    <xacro:slab xyz="-0.4 0.08 -0.04" size="1.04 0.82 0.08" colour="deck"/>
    <xacro:slab xyz="-0.45 0 -1.08" size="0.4 0.4 2.0" colour="deck"/>
    <xacro:slab xyz="-0.88 0.4 0.25" size="0.06 0.08 0.5" colour="dark"/>
  </link>
  <xacro:weld parent="base_link" child="platform"/>

  <link name="bin_rim">
    <xacro:slab xyz="0 0 -0.205" size="0.42 0.32 0.01" colour="crate"/>
    <xacro:slab xyz="0.205 0 -0.1" size="0.01 0.32 0.2" colour="crate"/>
    <xacro:slab xyz="-0.205 0 -0.1" size="0.01 0.32 0.2" colour="crate"/>
    <xacro:slab xyz="0 0.155 -0.1" size="0.4 0.01 0.2" colour="crate"/>
    <xacro:slab xyz="0 -0.155 -0.1" size="0.4 0.01 0.2" colour="crate"/>
  </link>
  <xacro:weld parent="platform" child="bin_rim" xyz="0 -0.5 0"/>
</robot>
