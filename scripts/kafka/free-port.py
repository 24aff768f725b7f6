#!/usr/bin/env python3
"""Prints a loopback port that is free, as is the one after it, which a broker's controller takes."""

import random
import socket
import sys

# Below the range from which the kernel gives ports to outgoing connections.
for port in random.sample(range(20_000, 32_000, 2), 100):
    with socket.socket() as first, socket.socket() as second:
        try:
            first.bind(("127.0.0.1", port))
            second.bind(("127.0.0.1", port + 1))
        except OSError:
            continue
    print(port)
    break
else:
    sys.exit("found no free port on 127.0.0.1")
