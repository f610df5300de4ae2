"""Write docs/api.md and tests/public_api.txt from every `__all__`: python -m docs.build_api

Annotations are left out of both, since their text changes with the versions of Python and JAX.
"""

import dataclasses
import importlib
import inspect
import pkgutil
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import ssvmjax

ROOT = Path(__file__).parents[1]
PAGE, LIST = ROOT / "docs/api.md", ROOT / "tests/public_api.txt"
SECTION = re.compile(r"(Args|Attributes|Returns|Raises|Yields):\n(.*)", re.DOTALL)


def public_modules() -> list[ModuleType]:
    names = [found.name for found in pkgutil.walk_packages(ssvmjax.__path__, "ssvmjax.")]
    modules = (importlib.import_module(name) for name in sorted(names) if "._" not in name)
    return [ssvmjax, *(module for module in modules if hasattr(module, "__all__"))]


def exports(module: ModuleType) -> Iterator[tuple[str, Any]]:
    for name in sorted(module.__all__):
        yield f"{module.__name__}.{name}", getattr(module, name)


def is_ours(value: Any) -> bool:
    return (getattr(value, "__module__", None) or "").partition(".")[0] == "ssvmjax"


def members(cls: type) -> Iterator[tuple[str, Any]]:
    """The public methods and properties that the library itself defines."""
    for name in dir(cls):
        member = inspect.getattr_static(cls, name, None)
        inner = (getattr(member, wrapped, None) for wrapped in ("fget", "func", "__func__"))
        function = next(filter(None, inner), member)
        if not name.startswith("_") and inspect.isfunction(function) and is_ours(function):
            yield name, getattr(cls, name)


def fields(cls: type) -> list[str]:
    """The fields of a record, and any other attribute that its docstring lists."""
    names = list(getattr(cls, "_fields", ()))
    if dataclasses.is_dataclass(cls):
        names += [field.name for field in dataclasses.fields(cls)]
    listed = inspect.cleandoc(cls.__doc__ or "").partition("\nAttributes:\n")[2].split("\n\n")[0]
    names += re.findall(r"^    (\w+):", listed, re.MULTILINE)
    return [name for name in dict.fromkeys(names) if not name.startswith("_")]


def signature(name: str, value: Any) -> str:
    """How to call `value`, or its bare name if it is not called."""
    if inspect.isclass(value):
        built = dataclasses.is_dataclass(value) or hasattr(value, "_fields")
        if not built and not is_ours(value.__init__):
            return name
    elif not callable(value):
        return name
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(value).parameters.values()
        if parameter.name != "self" and not parameter.name.startswith("_")
    ]
    # A default that is a function would show its address.
    return name + re.sub(r"<function (\S+) at \w+>", r"\1", str(inspect.Signature(parameters)))


def public_list() -> str:
    """A line for each public name, field and method."""
    lines = []
    for module in public_modules():
        for name, value in exports(module):
            lines.append(signature(name, value))
            if inspect.isclass(value):
                lines += [f"{name}.{field}" for field in fields(value)]
                lines += [signature(f"{name}.{key}", member) for key, member in members(value)]
    return "\n".join([*lines, ""])


def docstring(name: str, value: Any) -> str:
    """The docstring of `value` as Markdown."""
    text = value.__doc__ if inspect.isclass(value) else inspect.getdoc(value)
    # A record with no docstring is given its signature as one.
    if not text or text.startswith(f"{getattr(value, '__name__', '')}("):
        raise ValueError(f"{name} is public, but has no docstring")
    return "\n\n".join(map(paragraph, inspect.cleandoc(text).split("\n\n")))


def paragraph(text: str) -> str:
    if text.startswith(">>>"):
        return f"```text\n{text}\n```"
    if not (section := SECTION.fullmatch(text)):
        return text.removesuffix(":") if text.endswith("::") else text
    body = textwrap.dedent(section[2])
    if section[1] in ("Returns", "Yields"):
        return f"{section[1]}: {body}"
    items = re.sub(r"^([\w*]+):", r"- `\1`:", body, flags=re.MULTILINE)
    return f"{section[1].replace('Args', 'Arguments')}:\n\n{items}"


def entry(level: int, name: str, value: Any) -> Iterator[str]:
    yield f"{'#' * level} `{name}`"
    if (call := signature(name.rpartition(".")[2], value)).endswith(")"):
        yield "```text\n" + textwrap.fill(call, 100, subsequent_indent="    ") + "\n```"
    yield docstring(name, value)
    if inspect.isclass(value):
        for key, member in members(value):
            yield from entry(level + 1, f"{value.__name__}.{key}", member)


def link(name: str) -> str:
    return f"[`{name}`](#{name.replace('.', '').lower()})"


def page() -> str:
    """The reference, with a section for each public module."""
    modules = public_modules()
    blocks = [
        "# API reference",
        "Every public name; anything else may change. `python -m docs.build_api` writes this page "
        "from the docstrings.",
        "\n".join(f"- {link(module.__name__)}" for module in modules),
    ]
    described: dict[int, str] = {}
    for module in modules:
        blocks += entry(2, module.__name__, module)
        for name, value in exports(module):
            if inspect.ismodule(value):
                continue
            if (first := described.setdefault(id(value), name)) == name:
                blocks += entry(3, name, value)
            else:
                blocks += [f"### `{name}`", f"The same as {link(first)}."]
    return "\n\n".join(blocks) + "\n"


def main() -> None:
    before = LIST.read_text("utf-8").splitlines() if LIST.exists() else []
    now = public_list()
    PAGE.write_text(page(), "utf-8")
    LIST.write_text(now, "utf-8")
    print(f"Wrote {PAGE.relative_to(ROOT)} and {LIST.relative_to(ROOT)}")
    for line in sorted(set(before) - set(now.splitlines())):
        print(f"Changed or gone, which may break users: {line}")


if __name__ == "__main__":
    main()
