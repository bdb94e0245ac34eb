"""Puts the shards together into the cache's files."""
