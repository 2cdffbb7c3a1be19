"""Runs a program's text in a fork of a process that has imported torch already."""

from support import environment, write

from benchmarks.fork_server import ForkServer


class WarmTorch(ForkServer):
    def __init__(self):
        super().__init__(environment())

    def run(self, folder, source, *, watched=True, steps=None):
        """Save `source` as train.py in `folder`, and run it there."""
        write(folder, source)
        return self.watched(folder, steps=steps) if watched else self.plain(folder)
