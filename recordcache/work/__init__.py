"""What a build keeps on the way to a cache: shards, receipts and the state of a run."""
