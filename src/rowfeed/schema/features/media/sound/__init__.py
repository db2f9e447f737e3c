"""From a sound file's bytes to its samples."""
