<?xml version="1.0"?>
<!-- A UR5e from Universal Robots' published dimensions, masses and limits, with the frame and joint
     names of their ROS 2 driver. Each link's shape is a few cylinders round its housing. -->
<robot xmlns:xacro="http://www.ros.org/wiki/xacro">
  <link name="base_link">
    <xacro:tube xyz="0 0 0.05" radius="0.075" length="0.1" colour="metal"/>
    <xacro:mass kg="4.0" xyz="0 0 0.05" radius="0.075" length="0.1"/>
  </link>
  <link name="shoulder_link">
    <xacro:tube xyz="0 0 0.005" radius="0.06" length="0.13" colour="blue"/>
    <xacro:mass kg="3.761" xyz="0 -0.00193 -0.02561" radius="0.06" length="0.15"/>
  </link>
  <link name="upper_arm_link">
    <xacro:tube xyz="0 0 0.133" radius="0.06" length="0.14" colour="blue"/>
    <xacro:tube xyz="-0.2125 0 0.138" rpy="0 ${pi/2} 0" radius="0.054" length="0.425" colour="metal"/>
    <xacro:tube xyz="-0.425 0 0.133" radius="0.06" length="0.14" colour="blue"/>
    <xacro:mass kg="8.058" xyz="-0.2125 0 0.11336" rpy="0 ${pi/2} 0" radius="0.06" length="0.425"/>
  </link>
  <link name="forearm_link">
    <xacro:tube xyz="0 0 0.01" radius="0.06" length="0.105" colour="metal"/>
    <xacro:tube xyz="-0.1961 0 0.007" rpy="0 ${pi/2} 0" radius="0.04" length="0.3922" colour="metal"/>
    <xacro:tube xyz="-0.3922 0 0.02" radius="0.04" length="0.14" colour="blue"/>
    <xacro:mass kg="2.846" xyz="-0.2422 0 0.0265" rpy="0 ${pi/2} 0" radius="0.053" length="0.3922"/>
  </link>
  <link name="wrist_1_link">
    <xacro:tube xyz="0 0 0" rpy="${pi/2} 0 0" radius="0.04" length="0.114" colour="blue"/>
    <xacro:mass kg="1.37" xyz="0 -0.01634 -0.0018" radius="0.057" length="0.11"/>
  </link>
  <link name="wrist_2_link">
    <xacro:tube xyz="0 0 0" rpy="${pi/2} 0 0" radius="0.04" length="0.114" colour="blue"/>
    <xacro:mass kg="1.3" xyz="0 0.01634 -0.0018" radius="0.057" length="0.11"/>
  </link>
  <link name="wrist_3_link">
    <xacro:tube xyz="0 0 -0.021" radius="0.038" length="0.042" colour="metal"/>
    <xacro:mass kg="0.365" xyz="0 0 -0.001159" radius="0.038" length="0.042"/>
  </link>
  <link name="tool0"/>

  <xacro:hinge name="shoulder_pan_joint" parent="base_link" child="shoulder_link"
               xyz="0 0 0.1625" rpy="0 0 ${pi}" effort="150"/>
  <xacro:hinge name="shoulder_lift_joint" parent="shoulder_link" child="upper_arm_link"
               xyz="0 0 0" rpy="${pi/2} 0 0" effort="150"/>
  <xacro:hinge name="elbow_joint" parent="upper_arm_link" child="forearm_link"
               xyz="-0.425 0 0" rpy="0 0 0" effort="150" lower="${-pi}" upper="${pi}"/>
  <xacro:hinge name="wrist_1_joint" parent="forearm_link" child="wrist_1_link"
               xyz="-0.3922 0 0.1333" rpy="0 0 0" effort="28"/>
  <xacro:hinge name="wrist_2_joint" parent="wrist_1_link" child="wrist_2_link"
               xyz="0 -0.0997 0" rpy="${pi/2} 0 0" effort="28"/>
  <xacro:hinge name="wrist_3_joint" parent="wrist_2_link" child="wrist_3_link"
               xyz="0 0.0996 0" rpy="${-pi/2} 0 0" effort="28"/>
  <xacro:weld parent="wrist_3_link" child="tool0"/>
</robot>
