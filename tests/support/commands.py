"""The files and the reports of the command's tests."""

import json
from pathlib import Path


def read(path):
    return path.read_text("utf-8")


def write(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def report(run, *arguments):
    return json.loads(run(*arguments, "--json"))
