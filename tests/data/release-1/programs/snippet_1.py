import recordcache

train = recordcache.open_split("demo-cache", "train")
record = train[0]
mine = train.shard(rank=0, world_size=2)
hours = train.num_samples.sum() / 16000 / 3600
