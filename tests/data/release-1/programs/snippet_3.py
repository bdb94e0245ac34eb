import pyarrow.compute as pc
from recordcache.transforms import KeepRows

no_digits = KeepRows(lambda rows: pc.invert(pc.match_substring_regex(rows["transcript"], r"\d")), "has_digits")
summary = build_cache(options, steps=no_digits, version="1")
