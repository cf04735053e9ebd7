"""Takes a run to its process. Its arrays can be hundreds of megabytes, and are copied only once."""

import pickle
import socket
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np


class Pickled(NamedTuple):
    """A pickle, which is loaded only once the plug-ins are, and the contents of its arrays."""

    outline: bytes
    contents: Sequence[Any]

    @classmethod
    def of(cls, value: object) -> "Pickled":
        buffers: list[pickle.PickleBuffer] = []
        outline = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        return cls(outline, [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers])

    @classmethod
    def received(cls, outline: bytes, sizes: Sequence[int], end: socket.socket) -> "Pickled":
        contents = [np.empty(size, np.uint8) for size in sizes]
        with end, end.makefile("rb") as stream:
            if sum(stream.readinto(part.data) for part in contents) < sum(sizes):
                raise EOFError("the command has ended")
        return cls(outline, contents)

    @property
    def sizes(self) -> list[int]:
        return list(map(len, self.contents))

    def send_contents(self, end: socket.socket) -> None:
        with end, suppress(OSError):  # the process has died, which its worker will report
            for part in self.contents:
                end.sendall(part)

    def opened(self) -> Any:
        return pickle.loads(self.outline, buffers=self.contents)
