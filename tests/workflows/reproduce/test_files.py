import shutil

import pytest
from dvc.repo import Repo

from tests import kit
from widedeep.core.config.project import Project
from widedeep.core.digests import file_digest
from widedeep.core.errors import InputError
from widedeep.workflows.reproduce.files import FileSearch

NAME = "data/raw/rows.csv"


def test_a_file_is_found_in_the_cache_if_never_committed_and_in_the_remote_if_committed_later(tmp_path):
    (root := tmp_path / "repository/shop").joinpath("data/raw").mkdir(parents=True)
    kit.git(root.parent, "init", "--quiet")
    digests = {}

    def write(text):
        (root / NAME).write_text(text)
        digests[text] = file_digest(root / NAME)
        dvc.add(str(root / "data/raw"))

    def commit():
        kit.git(root, "add", ".")
        kit.git(root, "commit", "--quiet", "--message", "Data")
        return kit.git(root, "rev-parse", "HEAD")

    def found(text):
        search = FileSearch(Project.at(root), [], first, 0)
        where = search.restore({NAME: digests[text]}, lambda name: tmp_path / "out" / name)[NAME]
        assert (tmp_path / "out" / NAME).read_text() == text
        return where

    with Repo.init(str(root), subdir=True) as dvc:
        write("first")
        first = commit()
        write("never committed")
        write("committed later")
        second = commit()
    with (root / ".dvc/config").open("a") as config:
        config.write(f"[core]\nremote = team\n['remote \"team\"']\nurl = {tmp_path / 'remote'}\n")
    with Repo(str(root)) as dvc:
        dvc.push()
        write("today's")

    assert found("today's") == "the project"
    assert found("first") == f"commit {first[:8]}"
    assert found("never committed") == "DVC's cache"
    shutil.rmtree(root / ".dvc/cache")
    assert found("committed later") == f"commit {second[:8]}"
    with pytest.raises(InputError, match=rf"{NAME} \(changed\), and neither git nor DVC has that content\. Give"):
        found("never committed")
    assert (root / NAME).read_text() == "today's"
