from recordcache.pipelines import BuildOptions, build_cache

options = BuildOptions(dataset_sources=["examples/corpus"], record_cache_dir="my-cache", max_audio_duration_sec=20)
summary = build_cache(options)
print(summary.splits["train"].records, summary.splits["train"].counters, summary.warnings)
