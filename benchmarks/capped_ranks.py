"""What each rank of capped_links.py runs. Its argument maps folders to words, as JSON; one job makes all the runs."""

import json
import sys
import time

import dog_mpi
from dog_mpi.comm import team
from dog_mpi.kernels.definitions.timing import CROWDED
from dog_mpi.learning.losses import Logistic

SLEEP_SECONDS = 0.03


class SlowLoss(dog_mpi.Loss):
    """Makes a round as long as a larger model's, without needing a core for each rank."""

    value = Logistic.value

    def slope(self, scores, labels):
        time.sleep(SLEEP_SECONDS)
        return Logistic.slope(self, scores, labels)


if __name__ == "__main__":
    # The hosts share the machine's cores, which their ranks cannot tell. Told so, they nap between polls.
    team._most_ranks_per_core = lambda places: CROWDED + 1
    for folder, words in json.loads(sys.argv[1]).items():
        dog_mpi.run(None, *words, out=folder, progress=False)
