from recordcache.stores import DecodeFileStore, SampleDecoder, WebdatasetFileStore, get_media_metadata

store = DecodeFileStore(WebdatasetFileStore("shards"), decoder=SampleDecoder())
text, source = store["train-0000000000.txt"]
samples, rate = store.get("train-0000000000.ogg").get_audio()
seconds = get_media_metadata(store, "train-0000000000.ogg").audio_duration
