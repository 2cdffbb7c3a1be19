import pytest
from snapshot_maker import save, snapshot

from unleak._snapshot import diagnose_snapshot


@pytest.fixture
def diagnose(tmp_path):
    return lambda *gpus, **options: diagnose_snapshot(save(tmp_path, snapshot(*gpus, **options)))
