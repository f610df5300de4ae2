"""The command, called in this process."""

import io
import sys
from pathlib import Path

import pytest

from ssvmjax.cli.main import main


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """``run(*arguments)``: what a command prints that succeeds with nothing on standard error."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, stdin=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert err == ""
        return out

    return run


@pytest.fixture
def refusal(run, capsys):
    """``refusal(*arguments)``: the one line of a command that fails."""

    def refuse(*arguments):
        with pytest.raises(SystemExit) as stop:
            run(*arguments)
        assert stop.value.code in (1, 2)
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return refuse


@pytest.fixture(scope="session")
def chunker(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "chunker"
    main(
        [
            "train",
            "tag",
            str(Path(__file__).with_name("files") / "chunks.txt"),
            "-o",
            str(path),
            "--lam",
            "0.01",
        ]
    )
    return path
