"""The built wheel is the whole product."""

import json
import zipfile

from support import ROOT, python

SOURCE = ROOT / "src"


def test_the_wheel_holds_every_file_and_diagnoses_a_script(tmp_path):
    built = python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    assert built.returncode == 0, built.stderr
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "installed")
        packed = set(archive.namelist())
    files = (path for path in (SOURCE / "unleak").rglob("*") if path.is_file())
    needed = {path.relative_to(SOURCE).as_posix() for path in files if path.suffix != ".pyc"}
    assert {"unleak/_probe/boot/sitecustomize.py", "unleak/py.typed"} <= needed <= packed

    options = {"cwd": tmp_path, "env": {"PYTHONPATH": str(tmp_path / "installed")}}
    origin = python("-c", "import unleak; print(unleak.__file__)", **options)
    assert origin.stdout.startswith(str(tmp_path))
    python("-m", "unleak", "run", "--json", "r.json", ROOT / "examples" / "demo.py", **options)
    assert json.loads((tmp_path / "r.json").read_text())["verdict"] == "leak"
