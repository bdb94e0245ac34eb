"""The published cache: its layout, and how it is published, read and checked."""
