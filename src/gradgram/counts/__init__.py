"""From token ids to one tree of counted rows, keyed by the context read backwards and cut into shards."""
