"""Installs uv under the given folder, with whatever this Python has to do it."""

import subprocess
import sys
import venv
from importlib.util import find_spec

folder = sys.argv[1]
if find_spec("pip"):
    pip = [sys.executable, "-m", "pip", "install", "--upgrade", "--target", folder]
elif find_spec("ensurepip"):
    venv.create(folder, with_pip=True)
    pip = [f"{folder}/bin/python", "-m", "pip", "install"]
else:
    sys.exit("This Python has neither pip nor venv. Install uv, python3-pip or python3-venv.")
sys.exit(subprocess.run([*pip, "--quiet", "uv"], check=False).returncode)
