import os
import sys
from pathlib import Path

import pytest
from warm import WarmTorch


@pytest.fixture(scope="session")
def disguise():
    """`disguise(system)` gives the variables under which unleak takes this for that system."""
    if sys.platform != "linux":
        pytest.skip("only Linux can be disguised")
    folders = [str(Path(__file__).with_name("disguise")), os.environ.get("PYTHONPATH")]
    path = os.pathsep.join(filter(None, folders))
    return lambda system: {"DISGUISE": system, "PYTHONPATH": path}


@pytest.fixture(scope="session")
def warm_torch_on(disguise):
    """`warm_torch_on(system)` is `warm_torch` in that disguise."""
    servers = {}

    def server(system):
        if system not in servers:
            with pytest.MonkeyPatch.context() as patch:
                for name, value in disguise(system).items():
                    patch.setenv(name, value)
                servers[system] = WarmTorch()
        return servers[system]

    yield server
    for each in servers.values():
        each.close()
