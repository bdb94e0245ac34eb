"""The exports, loaded by the libraries that they are for."""

import io
import os
from pathlib import Path

import pytest
import soundfile

from recordcache import open_split
from recordcache.pipelines import ExportOptions, export_cache
from tests.support import build, mixed_corpus, sound, write_parquet

os.environ.update(HF_HUB_OFFLINE="1", HF_DATASETS_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")
os.environ.update(AWS_EC2_METADATA_DISABLED="true", NO_GCE_CHECK="true")

each_split = pytest.mark.parametrize("split", ["train", "validation"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("interop")
    build(mixed_corpus(root), root / "cache")
    for to in ("webdataset", "parquet"):
        export_cache(
            ExportOptions(cache=root / "cache", to=to, output_dir=root / to, records_per_shard=10, audio_format="keep")
        )
    return root


def expected(folder, split):
    return [
        (each.transcript, each.audio_bytes or Path(each.audio_path).read_bytes())
        for each in open_split(folder / "cache", split)
    ]


def text_and_audio(sample):
    return sample["txt"].decode(), sample.get("flac") or sample["ogg"]


@each_split
def test_webdataset(folder, split):
    import webdataset

    shards = sorted(map(str, folder.glob(f"webdataset/{split}-*.tar")))
    assert list(map(text_and_audio, webdataset.WebDataset(shards, shardshuffle=False))) == expected(folder, split)


@each_split
def test_energons_loader(folder, split):
    from megatron.energon import (
        Cooker,
        DefaultTaskEncoder,
        TextSample,
        WorkerConfig,
        basic_sample_keys,
        get_loader,
        get_val_dataset,
        stateless,
    )

    @stateless
    def cook(sample):
        return TextSample(**basic_sample_keys(sample), text=text_and_audio(sample))

    class Encoder(DefaultTaskEncoder):
        cookers = (Cooker(cook),)
        decoder = None

    dataset = get_val_dataset(
        folder / "webdataset",
        split_part="val" if split == "validation" else split,
        worker_config=WorkerConfig(rank=0, world_size=1, num_workers=0),
        batch_size=None,
        task_encoder=Encoder(),
    )
    assert [sample.text for sample in get_loader(dataset)] == expected(folder, split)


def test_energons_store(folder):
    from megatron.energon.cache.file_store import WebdatasetFileStore
    from megatron.energon.epathlib import EPath

    store = WebdatasetFileStore(EPath(folder / "webdataset"))
    keys = [key for key, _, _ in store.list_all_sample_parts() if key.endswith((".flac", ".ogg"))]
    assert [store[key][0] for key in keys] == [
        audio for split in ("train", "validation") for _, audio in expected(folder, split)
    ]
    assert store.get_media_metadata(keys[-1]).audio_duration == 0.25


@each_split
def test_datasets(folder, split, tmp_path):
    import datasets

    dataset = datasets.load_dataset(str(folder / "parquet"), split=split, cache_dir=tmp_path)
    assert isinstance(dataset.features["audio"], datasets.Audio)
    rows = dataset.cast_column("audio", datasets.Audio(decode=False))
    assert [(row["text"], row["audio"]["bytes"]) for row in rows] == expected(folder, split)


def test_datasets_loads_all_audio_of_tars_from_mixed_formats(folder, tmp_path):
    import datasets

    export_cache(ExportOptions(cache=folder / "cache", to="webdataset", output_dir=tmp_path / "out"))
    place = {"path": str(tmp_path / "out"), "cache_dir": tmp_path / "hub"}
    features = datasets.load_dataset(**place, streaming=True)["train"].features
    assert [name for name, kind in features.items() if isinstance(kind, datasets.Audio)] == ["flac"]
    # As bytes, because an Audio column of tars needs torchcodec, and with it the system's FFmpeg.
    features["flac"] = datasets.Value("binary")
    loaded = datasets.load_dataset(**place, features=features)
    for split in ("train", "validation"):
        for row, (text, stored) in zip(loaded[split], expected(folder, split), strict=True):
            assert row["txt"] == text
            samples = soundfile.read(io.BytesIO(row["flac"]))[0]
            assert samples == pytest.approx(soundfile.read(io.BytesIO(stored))[0].clip(-1, 1), abs=2**-15)


def test_datasets_knows_the_columns_of_tars_that_the_last_split_lacks(tmp_path):
    import datasets

    kept = {"age": 7, "score": 0.5, "tags": ["a", "b"], "checked": True}
    table = [{"speaker": "s", "text": "a", "audio": sound(0.5), **kept}]
    held_out = [write_parquet(tmp_path / "v.parquet", [{"text": "b", "audio": sound(0.5, "OGG")}])]
    source = write_parquet(tmp_path / "t.parquet", table)
    build(source, tmp_path / "cache", validation_dataset_sources=held_out, keep_columns=list(kept))
    out = tmp_path / "out"
    export_cache(ExportOptions(cache=tmp_path / "cache", to="webdataset", output_dir=out, audio_format="keep"))
    features = datasets.load_dataset(str(out), cache_dir=tmp_path / "hub", streaming=True)["train"].features
    assert features["flac"] == features["ogg"] == datasets.Audio()
    features["flac"] = features["ogg"] = datasets.Value("binary")
    [row] = datasets.load_dataset(str(out), cache_dir=tmp_path / "hub", features=features)["train"]
    assert row["flac"] == table[0]["audio"]
    assert row["json"].items() >= {"speaker_id": "s", **kept}.items()


def test_a_split_serves_as_a_torch_dataset(folder):
    from torch.utils.data import DataLoader

    train = open_split(folder / "cache")
    for start in ("fork", "spawn"):
        loader = DataLoader(train, batch_size=4, num_workers=2, collate_fn=list, multiprocessing_context=start)
        assert [record for batch in loader for record in batch] == list(train)
