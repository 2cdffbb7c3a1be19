"""Where records live."""

from __future__ import annotations

import os
import time
from pathlib import Path


def new_run_folder(parent: Path) -> Path:
    folder = (
        parent.absolute() / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}-{os.urandom(2).hex()}"
    )
    folder.mkdir(0o700, parents=True)
    return folder
