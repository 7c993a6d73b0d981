"""A network with loopback alone. Asterisk and baresip open UDP ports on every interface, whatever they are told."""

import ctypes
import fcntl
import os
import socket
import struct
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from verifier.errors import InputError

_CLONE_NEWNET = 0x40000000
_SIOCSIFFLAGS = 0x8914
_SIOCSIFADDR = 0x8916
_IFF_UP = 1


@contextmanager
def loopback_only(alias: str = "") -> Iterator[None]:
    """Applies to this thread, and to the threads and processes that it starts meanwhile.

    `alias` is a further address for loopback, which then answers for the whole of that address's network.
    """
    if sys.platform != "linux":
        raise InputError("a test PBX needs Linux's network namespaces")
    libc = ctypes.CDLL(None, use_errno=True)  # os.unshare and os.setns came in Python 3.12
    with ExitStack() as stack:
        original = stack.enter_context(Path("/proc/thread-self/ns/net").open("rb"))
        # Entering the present namespace first shows that the way back is open.
        if libc.setns(original.fileno(), _CLONE_NEWNET) or libc.unshare(_CLONE_NEWNET):
            raise InputError(
                f"a test PBX needs a network namespace ({os.strerror(ctypes.get_errno())}): "
                "put `unshare --map-root-user --net` before the command"
            )
        stack.callback(libc.setns, original.fileno(), _CLONE_NEWNET)
        with socket.socket() as control:
            fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
            if alias:
                request = struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton(alias))
                fcntl.ioctl(control, _SIOCSIFADDR, request)
        yield
