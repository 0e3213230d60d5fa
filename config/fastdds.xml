<?xml version="1.0"?>
<!-- Fast DDS gives each process 0.5 MB of shared memory, less than one image, so images are lost or sent twice.
     Name this file in FASTRTPS_DEFAULT_PROFILES_FILE where the camera's driver starts. Discovery stays as it was. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>images</transport_id>
      <type>SHM</type>
      <segment_size>33554432</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="images" is_default_profile="true">
    <rtps>
      <userTransports><transport_id>images</transport_id></userTransports>
    </rtps>
  </participant>
</profiles>
