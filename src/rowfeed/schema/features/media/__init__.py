"""Pictures, masks and sound, whose cells are whole files."""
