"""The database of a study, whatever its task: opening, copying, counting and exporting it."""
