import subprocess
import sys

COMPARE = """
import os, sys
variables, finders = dict(os.environ), list(sys.meta_path)
import widedeep
print(sorted(os.environ.items() - variables.items()), sys.meta_path == finders)
"""


def test_importing_the_package_changes_nothing_but_telemetry():
    done = subprocess.run([sys.executable, "-c", COMPARE], env={"DO_NOT_TRACK": "0"}, capture_output=True, text=True)
    assert done.stdout == "[('DVC_NO_ANALYTICS', '1'), ('MLFLOW_DISABLE_TELEMETRY', 'true')] True\n"
