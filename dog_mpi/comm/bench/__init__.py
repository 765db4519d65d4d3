"""Exchanges on their own, timed: for `bench`, `doctor` and `output.measure_links`."""
