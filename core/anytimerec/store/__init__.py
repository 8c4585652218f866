"""All that outlives a process: the database, and the model files."""
