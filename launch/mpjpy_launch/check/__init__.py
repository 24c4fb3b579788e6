"""`mpjpy check`: tests every link of a cluster, and prints its latency and bandwidth."""
