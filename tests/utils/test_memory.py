import pytest

from ssvmjax.utils import memory


@pytest.mark.parametrize(
    ("line", "limit"),
    [("0::/a/b/c", "a/memory.max"), ("4:memory:/a/b", "memory/a/b/memory.limit_in_bytes")],
    ids=["version 2", "version 1"],
)
def test_a_limit_on_any_enclosing_cgroup_counts(line, limit, tmp_path, monkeypatch):
    files = {"own": f"3:cpu:/other\n{line}\n", "a/b/memory.max": "max\n", limit: "1000\n"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert memory.host_bytes() > 1000
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    assert memory.host_bytes() <= 1000
