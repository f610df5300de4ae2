"""The public names match their committed list, and the reference matches the docstrings."""

import dataclasses

import pytest

from docs import build_api

ADVICE = "run `python -m docs.build_api`"


def test_no_public_name_or_signature_has_changed():
    committed, found = (
        set(text.splitlines())
        for text in (build_api.LIST.read_text("utf-8"), build_api.public_list())
    )
    assert sorted(committed - found) == [], "these are changed or gone, which may break users"
    assert sorted(found - committed) == [], f"these are new: {ADVICE}"


def test_the_reference_is_up_to_date():
    assert build_api.PAGE.read_text("utf-8") == build_api.page(), ADVICE


def test_the_list_reaches_options_fields_and_methods():
    lines = build_api.public_list().splitlines()
    assert "ssvmjax.latent.predict(model, params, xs)" in lines
    assert "ssvmjax.io.Rows.by_qid(*, merge=False)" in lines
    for name in ("Result.primal", "Result.gap", "Data.buckets", "sklearn.ChainSVM.classes_"):
        assert f"ssvmjax.{name}" in lines
    assert not [line for line in lines if "._" in line or "_request" in line]


@pytest.mark.parametrize("value", [lambda: None, dataclasses.make_dataclass("Bare", ["field"])])
def test_a_public_name_needs_a_docstring(value):
    with pytest.raises(ValueError, match="bare is public, but has no docstring"):
        build_api.docstring("bare", value)
