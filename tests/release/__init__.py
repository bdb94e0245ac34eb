"""What users wrote against a release keeps working, and what they stored with it opens whole."""
