"""The loops around a run's rounds. A run consists of blocks, a block of chunks, and a chunk of rounds."""
