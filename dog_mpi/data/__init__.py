"""The only code that opens samples. Nothing here imports MPI."""
