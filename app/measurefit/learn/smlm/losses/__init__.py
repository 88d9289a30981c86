"""The losses R(t), each evaluated by rounds over the shards."""
