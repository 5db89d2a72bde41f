import subprocess
import sys

import pytest

from tests import kit
from widedeep import __version__

WHAT_IT_LOADED = """
import sys
from widedeep.cli.main import run
status = run(sys.argv[1:])
print(status, [name for name in ("tensorflow", "mlflow", "optuna") if name in sys.modules])
"""


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("--help", 0),
        ("stage compose", 0),
        ("stage ingest", 0),
        ("train model.dropout=1.5", 2),
        ("train data.label=x", 2),
    ],
)
def test_light_commands_load_no_heavy_library(project, arguments, status):
    command = [sys.executable, "-c", WHAT_IT_LOADED, *arguments.split()]
    done = subprocess.run(command, cwd=project, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-1] == f"{status} []"
    assert "Traceback" not in done.stderr


def test_version(tmp_path, capsys):
    assert kit.cli(tmp_path, "--version") == 0
    assert capsys.readouterr().out == f"widedeep {__version__}\n"


def test_outside_a_project_the_way_in_is_named(tmp_path, capsys):
    assert kit.cli(tmp_path, "train") == 2
    assert "widedeep init" in capsys.readouterr().err
