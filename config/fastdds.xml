<?xml version="1.0" encoding="UTF-8"?>
<!--
  Fast DDS keeps 0.5 MB of shared memory for each process, less than one frame, so it delays or
  loses most of them. This adds a segment that holds several. It matters in the sender, so
  start the camera with it:

    export FASTRTPS_DEFAULT_PROFILES_FILE=/path/to/fastdds.xml   # Humble, Jazzy
    export FASTDDS_DEFAULT_PROFILES_FILE=/path/to/fastdds.xml    # later releases

  It adds no network transport, so it never widens the discovery range.
-->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_frames</transport_id>
      <type>SHM</type>
      <segment_size>67108864</segment_size>
      <port_queue_capacity>2048</port_queue_capacity>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_frames" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_frames</transport_id>
      </userTransports>
      <!-- A camera that restarts is often found only at the next announcement: by default, 3 s on. -->
      <builtin>
        <discovery_config>
          <leaseAnnouncement>
            <sec>0</sec>
            <nanosec>500000000</nanosec>
          </leaseAnnouncement>
        </discovery_config>
      </builtin>
    </rtps>
  </participant>
</profiles>
