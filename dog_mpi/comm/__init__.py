"""Everything that touches MPI. Nothing here imports code that holds samples."""
