"""The example that trains through a decoder."""

from examples import through_decoder
from tests.support.helpers import number


def test_both_losses_teach_the_tagger(monkeypatch, capsys):
    """So few steps are quicker without `run_script`, which optimises the code."""
    monkeypatch.setattr("sys.argv", ["through_decoder", "--steps", "60"])
    through_decoder.main()
    text = capsys.readouterr().out
    assert number(r"Fenchel-Young: .* ([\d.]+)% on test", text) < 10
    assert number(r"perturbed: .* ([\d.]+)% on test", text) < 78  # guessing gets 90% wrong
