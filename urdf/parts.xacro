<?xml version="1.0"?>
<!-- The pieces that the arms and the platform are made of. -->
<robot xmlns:xacro="http://www.ros.org/wiki/xacro">
  <material name="metal"><color rgba="0.72 0.73 0.75 1"/></material>
  <material name="blue"><color rgba="0.49 0.68 0.82 1"/></material>
  <material name="dark"><color rgba="0.2 0.2 0.22 1"/></material>

  <xacro:macro name="solid" params="xyz colour rpy:='0 0 0' *shape">
    <visual>
      <origin xyz="${xyz}" rpy="${rpy}"/>
      <geometry><xacro:insert_block name="shape"/></geometry>
      <material name="${colour}"/>
    </visual>
    <collision>
      <origin xyz="${xyz}" rpy="${rpy}"/>
      <geometry><xacro:insert_block name="shape"/></geometry>
    </collision>
  </xacro:macro>

  <xacro:macro name="tube" params="xyz radius length colour rpy:='0 0 0'">
    <xacro:solid xyz="${xyz}" rpy="${rpy}" colour="${colour}">
      <cylinder radius="${radius}" length="${length}"/>
    </xacro:solid>
  </xacro:macro>

  <!-- The inertia of a solid cylinder along z. -->
  <xacro:macro name="mass" params="kg xyz radius length rpy:='0 0 0'">
    <xacro:property name="across" value="${kg * (3 * radius**2 + length**2) / 12}"/>
    <inertial>
      <origin xyz="${xyz}" rpy="${rpy}"/>
      <mass value="${kg}"/>
      <inertia ixx="${across}" iyy="${across}" izz="${kg * radius**2 / 2}" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </xacro:macro>

  <xacro:macro name="hinge" params="name parent child xyz rpy effort lower:=${-2*pi} upper:=${2*pi} velocity:=${pi}">
    <joint name="${name}" type="revolute">
      <parent link="${parent}"/>
      <child link="${child}"/>
      <origin xyz="${xyz}" rpy="${rpy}"/>
      <axis xyz="0 0 1"/>
      <limit lower="${lower}" upper="${upper}" effort="${effort}" velocity="${velocity}"/>
    </joint>
  </xacro:macro>

  <xacro:macro name="weld" params="parent child xyz:='0 0 0' rpy:='0 0 0'">
    <joint name="${parent}-${child}" type="fixed">
      <parent link="${parent}"/>
      <child link="${child}"/>
      <origin xyz="${xyz}" rpy="${rpy}"/>
    </joint>
  </xacro:macro>
</robot>
