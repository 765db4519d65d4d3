import sys

from dog_mpi.cli import main

sys.exit(main())
