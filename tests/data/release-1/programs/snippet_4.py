from recordcache.archive import Archive, Reader

with Archive("texts/a.jsonl.zst", compression_level=3) as archive:
    archive.add_data("Some text.", meta={"source": "example"})
for text, meta in Reader().read_jsonl("texts/a.jsonl.zst", get_meta=True):
    print(text, meta)
