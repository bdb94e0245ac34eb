"""A shard's content changes only together with RULES_VERSION."""

import pytest

from tests.release import scenario, shard_digests

RECORD = "run `python -m tests.release.shard_digests`"


@pytest.mark.parametrize("name", shard_digests.BUILDS)
def test_shards_hold_what_was_recorded_for_this_version(tmp_path, name):
    recorded = scenario.read_json(shard_digests.RECORDED)
    assert shard_digests.VERSION in recorded, f"RULES_VERSION is new; {RECORD}"
    root = tmp_path.resolve()
    shard_digests.write_sources(root)
    assert shard_digests.digest_build(root, name) == recorded[shard_digests.VERSION][name], (
        f"Shards changed. If that is meant, raise RULES_VERSION so that old ones are not reused, and {RECORD}"
    )
