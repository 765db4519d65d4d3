"""Cables that delay each frame, for kernels without netem: python relay.py SECONDS END:END ...

Each end is a new TAP device. A frame that is sent on one end of a cable arrives at the other so many seconds later.
The devices last until the standard input is closed.
"""

import fcntl
import os
import select
import struct
import sys
import time
from collections import deque
from contextlib import suppress

TUNSETIFF, IFF_TAP, IFF_NO_PI = 0x400454CA, 0x2, 0x1000
LARGEST_FRAME = 65536


def new_tap(name):
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH22x", name.encode(), IFF_TAP | IFF_NO_PI))
    return device


def relay(seconds, other_end):
    held = deque()
    while True:
        timeout = max(0, held[0][0] - time.monotonic()) if held else None
        for device in select.select([sys.stdin, *other_end], [], [], timeout)[0]:
            if device is sys.stdin:
                return
            held.append((time.monotonic() + seconds, other_end[device], os.read(device, LARGEST_FRAME)))
        while held and held[0][0] <= time.monotonic():
            with suppress(OSError):  # An end that is not up yet drops the frame.
                os.write(*held.popleft()[1:])


if __name__ == "__main__":
    cables = [[new_tap(name) for name in cable.split(":")] for cable in sys.argv[2:]]
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))  # Spinning ranks must not make a frame late.
    print("ready", flush=True)
    relay(float(sys.argv[1]), dict(cables) | {far: near for near, far in cables})
