"""Orders and combines COUNT synthetic receipts, as a cluster's workers do. python synthetic_shards.py FOLDER COUNT"""

import dataclasses
import sys
from pathlib import Path

from recordcache import BuildOptions
from recordcache.manifests.planning import place_units, plan_manifest
from recordcache.manifests.reading import read_unit
from recordcache.manifests.sources import list_manifests
from recordcache.rules.filters import filter_batch
from recordcache.rules.splits import assign_splits
from recordcache.units import Run
from recordcache.work import combine
from recordcache.work.ordering import Ordering
from recordcache.work.pieces import write_piece
from recordcache.work.receipts import Shard
from recordcache.work.shards import write_shard


def main(folder: Path, count: int) -> None:
    folder.mkdir()
    (folder / "m.tsv").write_text("path\ttext\tduration\n" + "a.wav\tsome words\t1\n" * 10)
    options = BuildOptions(
        dataset_sources=[folder / "m.tsv"], record_cache_dir=folder / "cache", val_fraction=0, test_fraction=0
    )
    run, listing = Run("run", str(folder / "work"), None), list_manifests(options)
    (unit,) = place_units([plan_manifest(listing.manifests[0], options)], options, run)
    receipt = write_shard(assign_splits(filter_batch(next(read_unit(unit, options)), options), options), options)
    # Every receipt names the one real shard. They arrive backwards.
    shards = (Shard(dataclasses.replace(unit, index=index, count=count), receipt) for index in reversed(range(count)))
    pieces = combine.plan_pieces(Ordering(shards, options), run, listing.sources, options)
    summary = combine.summarise((piece, write_piece(piece, options)) for piece in pieces)
    if summary.files["train.jsonl"].size != count * receipt.splits["train"].size:
        raise SystemExit("the combined cache has the wrong size")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
