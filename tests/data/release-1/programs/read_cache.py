"""Reads a record back: python examples/read_cache.py CACHE"""

import sys

import recordcache

train = recordcache.open_split(sys.argv[1], "train")
record = train[1]
print(f"\nRecord 1 of {len(train)}: {record.transcript!r}")
print(f"  {record.speaker_id}, {record.num_samples / record.sample_rate:.2f} s, {record.audio_path}")
