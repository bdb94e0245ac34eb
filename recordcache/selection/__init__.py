"""Decides which split a row goes to."""
