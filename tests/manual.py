"""Runs the commands of a document, as a reader would type them."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.servers import environment

ROOT = Path(__file__).parent.parent
SERVE = "measurefit serve\n"


def fenced(document, language="sh"):
    """The document's code blocks in this language. Its path is from the repository's root."""
    return re.findall(rf"^```{language}\n(.*?)^```$", (ROOT / document).read_text(), re.MULTILINE | re.DOTALL)


def run_blocks(blocks, folder, server=None):
    """Runs them in one shell in `folder`, and gives what they print. Any failure, or HTTP error, fails the test.

    `server` stands for a block that is only `measurefit serve`, and its address for localhost:8000.
    """
    script = "\n".join(block for block in blocks if block != SERVE)
    if server is not None:
        script = re.sub(r"(http://)?(localhost|127\.0\.0\.1):8000", server.url, script)
    else:
        assert ":8000" not in script, "These commands need a server."
    (folder / ".curlrc").write_text('fail-with-body\nshow-error\nnoproxy = "*"\n')
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    run = subprocess.run(
        ["bash", "-euxo", "pipefail", "-c", script],
        cwd=folder,
        env=environment() | {"PATH": path, "CURL_HOME": str(folder)},
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert run.returncode == 0, run.stdout[-2000:] + run.stderr[-2000:]
    return run.stdout
