"""Which files a check covers."""

import pytest
from support import write

from unleak._check.files import SourceFiles
from unleak._record.errors import UnleakError


def listed(project, *paths):
    return sorted(path.relative_to(project).as_posix() for path in SourceFiles(paths).files)


def touch(project, *names):
    for name in names:
        write(project, "", name)


def test_gitignore_files_apply_at_every_level(project):
    touch(
        project, "a.py", "build/b.py", "src/gen_a.py", "src/gen_keep.py", "src/c.ipynb", "src/d.py"
    )
    (project / ".gitignore").write_bytes(b"\xef\xbb\xbfbuild/\r\ngen_*.py\r\n!\r\n[z-a]\r\n")
    write(project, "!gen_keep.py\n/d.py\n", "src/.gitignore")
    assert listed(project, ".") == ["a.py", "src/c.ipynb", "src/gen_keep.py"]
    assert listed(project, "src") == ["src/c.ipynb", "src/gen_keep.py"]


def test_what_is_named_is_checked_although_git_ignores_it(project):
    touch(project, "build/b.py", "d.py", "script")
    write(project, "build\nd.py\n", ".gitignore")
    assert listed(project, "build", "d.py", "./d.py", "script") == ["build/b.py", "d.py", "script"]


def test_environments_hidden_folders_and_linked_folders_are_passed_over(project):
    touch(project, "a.py", "env/pyvenv.cfg", "env/b.py", ".ipynb_checkpoints/c.ipynb", "notes.txt")
    (project / "again").symlink_to(project)
    assert listed(project, ".") == ["a.py"]


def test_exclude_also_covers_files_that_a_commit_hook_names(project):
    touch(project, "a.py", "old/deep/b.py")
    write(project, '[tool.unleak]\nexclude = ["old/"]\n', "pyproject.toml")
    assert listed(project, ".") == listed(project, "a.py", "old/deep/b.py") == ["a.py"]


def test_a_missing_path_is_refused(project):
    with pytest.raises(UnleakError, match="cannot check nowhere: no such file or folder"):
        SourceFiles(["nowhere"])
