"""Writes each batch to the work folder as a shard with a receipt, and decides when shards can be reused."""
