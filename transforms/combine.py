"""From shards to the cache."""

from collections.abc import Iterable, Iterator

import apache_beam as beam

from recordcache import storage
from recordcache.cache.ownership import check_room
from recordcache.cache.publish import publish_cache
from recordcache.cache.summary import BuildSummary, read_summary
from recordcache.checksums import Checksum
from recordcache.errors import InputError, UsageError
from recordcache.manifests.sources import Source, list_manifests, resolve_sources
from recordcache.options import BuildOptions
from recordcache.publishing import journal
from recordcache.publishing.ownership import Permission
from recordcache.transforms.elements import TOGETHER, Keyed, Step, count
from recordcache.transforms.unique_ids import MakeIdsUnique
from recordcache.units import Run
from recordcache.work import combine, runs
from recordcache.work.combine import Piece
from recordcache.work.ordering import LOST_BATCH, Ordering
from recordcache.work.outcome import Outcome, write_outcome
from recordcache.work.pieces import write_piece
from recordcache.work.receipts import Shard


class CombineShards(beam.PTransform):
    """Orders the shards, applies the sample limits, and publishes the cache. Gives one `BuildSummary`.

    It fails, and publishes nothing, if a batch is missing or a split is empty.
    """

    def __init__(self, options: BuildOptions) -> None:
        super().__init__()
        journal.check_folder("--record-cache-dir", options.cache_dir)
        if not journal.is_unfinished(options.cache_dir):  # Otherwise the folder is checked once that is completed.
            check_room(options.cache_dir, options.splits, rejects=options.rejects, permission=_permission(options))
        self._options, self._sources = options, resolve_sources(options)

    def expand(self, shards: beam.PCollection) -> beam.PCollection:
        if self._options.unique_ids:
            shards = shards | MakeIdsUnique(self._options)
        # With this extra element, the check for gaps runs even if every batch was lost.
        nothing = shards.pipeline | beam.Impulse() | "Nothing" >> beam.Map(lambda _: None)
        return (
            (shards, nothing)
            | beam.Flatten()
            | "Gather" >> beam.Map(lambda shard: (TOGETHER, shard)).with_output_types(Keyed)
            | "Order" >> Step(_order, self._sources, self._options)
            | "WritePieces" >> Step(_write, self._options)
            | "Finish" >> Step(_finish, self._options, gives=BuildSummary)
        )


def _order(shards: Iterable[Shard | None], sources: list[Source], options: BuildOptions) -> Iterator[Keyed]:
    ordering = Ordering(filter(None, shards), options)
    run = ordering.run
    if run is None:
        raise UsageError(f"no batch arrived: {LOST_BATCH}")
    with runs.working(run):
        try:
            pieces = combine.plan_pieces(ordering, run, sources, options)
        except InputError as error:
            if not run.supervised:
                raise
            # Raising would have a cluster retry, and bury the message in a stack trace.
            write_outcome(run, Outcome(fault=str(error)))
            return
        if not pieces:
            write_outcome(run, Outcome(unsatisfied=ordering.totals.unsatisfied))
    yield from enumerate(pieces)


def _write(pieces: Iterable[Piece], options: BuildOptions) -> Iterator[Keyed]:
    for piece in pieces:
        with runs.working(piece.run):
            checksums = write_piece(piece, options)
        yield TOGETHER, (piece, checksums)


def _finish(written: Iterable[tuple[Piece, dict[str, Checksum]]], options: BuildOptions) -> Iterator[BuildSummary]:
    pieces = list(written)
    run = pieces[0][0].run
    with runs.working(run):
        summary = combine.summarise(pieces)
        if run.supervised:
            combine.finish_staging(run, summary, options.cache_dir)
            write_outcome(run, Outcome(reused_units=summary.reused_units))
        else:
            _publish(run, summary, options.cache_dir, _permission(options))
    for split, each in summary.splits.items():
        count(f"published_{split}", each.records)
    yield summary


def _permission(options: BuildOptions) -> Permission:
    # Without --overwrite no foreign file goes, and the search for manifests has refused the cache's own.
    return Permission.of(options.overwrite, list_manifests(options).paths if options.overwrite else ())


def _publish(run: Run, summary: BuildSummary, cache_dir: str, permission: Permission) -> None:
    with journal.locked(cache_dir, "a Beam pipeline"):
        journal.complete(cache_dir)
        is_staged = storage.at(cache_dir).is_folder(journal.staging_folder(cache_dir, run.id))
        if is_staged or read_summary(cache_dir) != summary:  # Otherwise an earlier attempt has done it.
            combine.finish_staging(run, summary, cache_dir)
            publish_cache(cache_dir, run.id, summary, permission)
    storage.at(run.work_dir).remove_tree(runs.run_path(run))
