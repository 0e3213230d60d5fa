<?xml version="1.0"?>
<!-- An xArm6 from UFACTORY's published dimensions, masses and limits, with the frame and joint names of their
     ROS 2 driver. Each link's shape is a few cylinders, sized to be generous; they have not been checked against
     the maker's meshes. -->
<robot xmlns:xacro="http://www.ros.org/wiki/xacro">
  <link name="base_link"/>
  <link name="link_base">
    <xacro:tube xyz="0 0 0.078" radius="0.065" length="0.156" colour="metal"/>
    <xacro:mass kg="2.7" xyz="0 0 0.09" radius="0.06" length="0.155"/>
  </link>
  <link name="link1">
    <xacro:tube xyz="0 0 -0.03" radius="0.062" length="0.12" colour="metal"/>
    <xacro:tube xyz="0 0.02 0" rpy="${pi/2} 0 0" radius="0.062" length="0.08" colour="metal"/>
    <xacro:mass kg="2.16" xyz="0 0.027 -0.013" radius="0.06" length="0.15"/>
  </link>
  <link name="link2">
    <xacro:tube xyz="0 0 0.09" radius="0.06" length="0.06" colour="metal"/>
    <xacro:tube xyz="0.027 -0.142 0.1" rpy="${pi/2} 0 0.186" radius="0.056" length="0.29" colour="metal"/>
    <xacro:tube xyz="0.0535 -0.2845 0.05" radius="0.052" length="0.12" colour="metal"/>
    <xacro:mass kg="1.71" xyz="0.035 -0.19 0.035" rpy="${pi/2} 0 0" radius="0.05" length="0.29"/>
  </link>
  <link name="link3">
    <xacro:tube xyz="0.039 0.02 0" rpy="0 ${pi/2} 0.47" radius="0.052" length="0.09" colour="metal"/>
    <xacro:tube xyz="0.0775 0.11 0" rpy="${pi/2} 0 0" radius="0.048" length="0.14" colour="metal"/>
    <xacro:mass kg="1.384" xyz="0.068 0.1 0.011" rpy="${pi/2} 0 0" radius="0.045" length="0.18"/>
  </link>
  <link name="link4">
    <xacro:tube xyz="0 0 -0.13" radius="0.045" length="0.07" colour="metal"/>
    <xacro:tube xyz="0 0.055 -0.06" radius="0.04" length="0.12" colour="metal"/>
    <xacro:mass kg="1.115" xyz="0 0.02 -0.08" radius="0.04" length="0.16"/>
  </link>
  <link name="link5">
    <xacro:tube xyz="0.038 0 0" rpy="0 ${pi/2} 0" radius="0.045" length="0.076" colour="metal"/>
    <xacro:tube xyz="0.076 0.02 0" rpy="${pi/2} 0 0" radius="0.042" length="0.1" colour="metal"/>
    <xacro:mass kg="1.275" xyz="0.064 0.029 0" rpy="${pi/2} 0 0" radius="0.04" length="0.12"/>
  </link>
  <link name="link6">
    <xacro:tube xyz="0 0 -0.014" radius="0.04" length="0.028" colour="dark"/>
    <xacro:mass kg="0.1096" xyz="0 0 -0.011" radius="0.038" length="0.028"/>
  </link>
  <link name="link_eef"/>
  <link name="tool0"/>

  <xacro:weld parent="base_link" child="link_base"/>
  <xacro:hinge name="joint1" parent="link_base" child="link1" xyz="0 0 0.267" rpy="0 0 0" effort="50" velocity="3.14"/>
  <xacro:hinge name="joint2" parent="link1" child="link2" xyz="0 0 0" rpy="${-pi/2} 0 0"
               effort="50" velocity="3.14" lower="-2.059" upper="2.0944"/>
  <xacro:hinge name="joint3" parent="link2" child="link3" xyz="0.0535 -0.2845 0" rpy="0 0 0"
               effort="32" velocity="3.14" lower="-3.927" upper="0.19198"/>
  <xacro:hinge name="joint4" parent="link3" child="link4" xyz="0.0775 0.3425 0" rpy="${-pi/2} 0 0"
               effort="32" velocity="3.14"/>
  <xacro:hinge name="joint5" parent="link4" child="link5" xyz="0 0 0" rpy="${pi/2} 0 0"
               effort="32" velocity="3.14" lower="-1.69297" upper="${pi}"/>
  <xacro:hinge name="joint6" parent="link5" child="link6" xyz="0.076 0.097 0" rpy="${-pi/2} 0 0"
               effort="20" velocity="3.14"/>
  <xacro:weld parent="link6" child="link_eef"/>
  <xacro:weld parent="link_eef" child="tool0"/>
</robot>
