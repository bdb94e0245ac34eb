"""What the commands do, from Python. Beam is imported only once there is work for it."""

from recordcache.options import BuildOptions, Source
from recordcache.options.outputs import ExportOptions, ReshardOptions
from recordcache.pipelines.build import build_cache
from recordcache.pipelines.outputs import export_cache, reshard, shard_jsonl_zst

__all__ = [
    "BuildOptions",
    "ExportOptions",
    "ReshardOptions",
    "Source",
    "build_cache",
    "export_cache",
    "reshard",
    "shard_jsonl_zst",
]
