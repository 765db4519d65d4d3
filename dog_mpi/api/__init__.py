"""What a Python program calls. `dog_mpi/__init__.py` exports it."""
