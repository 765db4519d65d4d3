"""Trains a transformer on a text file, given that file and a seed. docs/tutorial-module.md explains it."""

import sys

import torch
from transformer import Transformer, read_windows

import dog_mpi

STEPS, BATCH = 400, 16

path, seed = sys.argv[1], int(sys.argv[2])
torch.manual_seed(seed)
torch.set_num_threads(1)  # So small a model gains little from more.
windows, held_out = read_windows(path)
model = Transformer()
optimizer = torch.optim.AdamW(model.parameters(), lr=0.005, weight_decay=0.1)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
node = dog_mpi.decentralize(model, optimizer, seed=seed, **dict(word.split("=") for word in sys.argv[3:]))
windows = windows.chunk(node.size)[node.rank]

for step in range(1, STEPS + 1):
    loss = model(windows[torch.randint(len(windows), [BATCH])])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    schedule.step()
    if step % 25 == 0:
        with torch.no_grad():
            test_loss = model(held_out)
        print(f"step {step}: held-out loss {test_loss:.3f}")
        node.record(test_loss=test_loss)
node.close()
