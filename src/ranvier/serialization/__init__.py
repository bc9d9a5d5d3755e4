"""The parts that model files and checkpoints share: a container, typed JSON and records."""
