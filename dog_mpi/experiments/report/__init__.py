"""One self-contained HTML page for runs and sweeps, with its figures and tables also as files."""

from dog_mpi.experiments.report.page import write_report

__all__ = ["write_report"]
