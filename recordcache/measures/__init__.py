"""What a build learns by looking at the audio."""
