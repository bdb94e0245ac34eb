"""What the commands do, from Python. Beam is imported only once there is work for it."""

from recordcache.options import BuildOptions
from recordcache.pipelines.build import build_cache

__all__ = ["BuildOptions", "build_cache"]
