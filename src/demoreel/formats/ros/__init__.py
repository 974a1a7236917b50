"""Read ROS logs: MCAP files, rosbag2 folders and ROS 1 bags. One log is one episode."""
