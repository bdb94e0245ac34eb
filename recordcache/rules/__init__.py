"""What is kept and where it goes, as plain functions over Arrow columns."""

# Part of every fingerprint. Raise it with any change to what a shard holds for a given input.
RULES_VERSION = 2
