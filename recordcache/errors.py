"""Errors that a user can put right. Their messages name the cause and the remedy."""


class RecordCacheError(Exception):
    """Base of every error that recordcache raises on purpose."""


class UsageError(RecordCacheError, ValueError):
    """The options are wrong or contradict each other."""


class InputError(RecordCacheError):
    """A source is missing, malformed or damaged, or leaves a split empty."""


class CacheError(RecordCacheError):
    """A cache or another output is absent, damaged, too new or in use."""
