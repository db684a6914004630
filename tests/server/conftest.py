import re
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def serve():
    """Start `longplay serve` on a free loopback port. Gives the process and its address."""
    started = []

    def serve(*arguments):
        command = [Path(sys.executable).with_name("longplay"), "serve", *arguments, "--port", "0"]
        started.append(process := subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        return process, next(
            found[0] for line in process.stderr if (found := re.search(r"http://\S+", line))
        )

    yield serve
    for process in started:
        process.kill()
        process.communicate()
