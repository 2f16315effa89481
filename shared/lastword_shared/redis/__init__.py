"""All that knows how Redis is reached: connections, Sentinel, Cluster, shards and scripts."""
