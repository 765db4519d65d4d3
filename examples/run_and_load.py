"""Runs from Python, with or without a launcher: python examples/run_and_load.py"""

import dog_mpi

config = {"nodes": 32, "data": {"beta": 0.1}, "step": {"size": 0.3}}
together = dog_mpi.run(config)
alone = dog_mpi.run(config, "algorithm.name=local")
print(f"average loss {together.average_loss:.4f} on a ring, {alone.average_loss:.4f} alone")

result = dog_mpi.load(together.folder)
print("after 100 rounds:", result.rounds["average_loss"][99])
print("models:", result.models.shape)
print("predictions:", result.predict([[1.0] * 10, [-1.0] * 10]))
