"""Cleans and normalises transcripts."""
