from recordcache.limits import MAX_AUDIO_BYTES, MAX_JSON_DEPTH, MAX_LINE_BYTES, refuse_pointer, too_large

__all__ = ["MAX_AUDIO_BYTES", "MAX_JSON_DEPTH", "MAX_LINE_BYTES", "refuse_pointer", "too_large"]
