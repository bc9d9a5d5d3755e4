"""Files: the model file, and readers of tables and IDX images."""
