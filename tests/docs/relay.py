"""Stands on the PATH as `widedeep`, and hands the command to the test's process, which has TensorFlow loaded."""

import json
import os
import signal
import socket
import sys

if __name__ == "__main__":
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # for `| head`
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(os.environ["DOCS_RELAY"])
        connection.sendall(json.dumps([sys.argv[1:], os.path.realpath(os.curdir), dict(os.environ)]).encode() + b"\n")
        status, out, err = json.loads(connection.makefile().readline())
    sys.stderr.write(err)
    sys.stdout.write(out)
    sys.exit(status)
