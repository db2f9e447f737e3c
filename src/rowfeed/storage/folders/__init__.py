"""Which of the files in a folder, or of a glob's matches, belong together."""
