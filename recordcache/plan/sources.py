"""Turns the options' sources into what the search for manifests needs."""

from recordcache.cache.summary import SourceSummary, as_json_values
from recordcache.codec.checksums import fingerprint
from recordcache.combine.settings import CacheSettings
from recordcache.manifests.own_outputs import OwnOutputs
from recordcache.manifests.settings import ReadSettings
from recordcache.manifests.sources import Listing, ResolvedSource, list_manifests, resolve_path
from recordcache.options import BuildOptions
from recordcache.shards.settings import ShardSettings

_PART_BYTES = 32 << 20


def resolve_sources(options: BuildOptions) -> list[ResolvedSource]:
    """The sources in order. One that is given twice in the same way is read once.

    Raises:
        InputError: If one does not exist.
    """
    found: dict[str, ResolvedSource] = {}
    for given in options.all_sources:
        path = resolve_path(str(given.path))
        own_settings = options.sources.index(given) if given.settings else None
        source = ResolvedSource(path, given.name, given.split, options.splits_of(given), own_settings)
        found.setdefault(fingerprint(source), source)
    return list(found.values())


def read_settings(options: BuildOptions) -> ReadSettings:
    """`options` are those of one source."""
    return options.pick(ReadSettings, audio_root=str(options.audio_root) if options.audio_root else None)


def find_manifests(options: BuildOptions) -> Listing:
    """Looks at names, sizes and versions only. No manifest is opened."""
    sources = resolve_sources(options)
    roots = [read_settings(options_of(options, source.own_settings)).audio_root for source in sources]
    own = OwnOutputs(options.cache_dir, str(options.work_dir) if options.work_dir else None)
    # Under sample limits, the limits may be met before a source that cannot be read is needed.
    return list_manifests(sources, roots, own, defer_faults=bool(options.sample_limits))


def options_of(options: BuildOptions, own_settings: int | None) -> BuildOptions:
    """The options as they apply to a source."""
    return options if own_settings is None else options.for_source(options.sources[own_settings])


def cache_settings(options: BuildOptions, shards: ShardSettings) -> CacheSettings:
    entries = [
        SourceSummary(
            source.path,
            {split: {} for split in source.splits},
            source.name,
            source.split,
            {} if source.own_settings is None else as_json_values(options.sources[source.own_settings].settings),
        )
        for source in resolve_sources(options)
    ]
    return options.pick(
        CacheSettings,
        shards=shards,
        originals=False,
        part_bytes=min(_PART_BYTES, options.unit_bytes),
        sources=entries,
        stored_options=as_json_values(options.stored()),
    )
