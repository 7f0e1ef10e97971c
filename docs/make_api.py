"""Write api.md, the Python reference, from the docstrings. `make docs` runs this.

The source is read and not imported, so no extra and no framework needs to be installed.
"""

import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import griffe

DOCS = Path(__file__).parent

# The names in each module's `__all__` are public.
MODULES = [
    "archsift",
    "archsift.nets",
    "archsift.optuna",
    "archsift.callbacks.lightning",
    "archsift.callbacks.pytorch_lightning",
    "archsift.callbacks.huggingface",
    "archsift.callbacks.keras",
    "archsift.report",
    "archsift.tables",
    "archsift.spaces",
]
# The rest of these modules' `__all__` is internal, or is listed under `archsift`.
ONLY = {"archsift.spaces": ["nasbench101_hashes"]}

# Users are handed these, and never call them. Their fields are described in place of arguments.
NOT_CALLED = {
    *("Space", "Trial", "Model", "Result", "Certainty", "Gain", "Trust"),
    *("Shrunk", "Latency"),
    *("Dataset", "Figure", "Results"),
}

# A class's members are public, but for those of another class's protocol and those named here.
INTERNAL = {
    "Study": {"snapshot", "settings", "required_metrics", "allowed_space", "meets_limits"},
    "Trial": {"reporter", "copy"},
    "Model": {"interval_of_genes", "predict_genes", "predict_features", "screen"},
    "Trainer": {"source", "use_device"},
    "Dataset": {"fingerprint"},
    "Figure": {"of_plot", "of_drawing"},
    "Results": {"sheet", "metrics_with", "rows_of"},
}
PROTOCOL_ONLY = {"Range", "Options", "Repeat", "Sampler", "Pruner", "ArchsiftCallback"}

# Most of `Space` serves the search. A kind of space has no public members beyond these.
SPACE_MEMBERS = [
    *("key", "parse", "format", "configs", "sample", "describe", "fact_names"),
    *("with_rules", "with_facts", "with_model"),
]

INTRODUCTION = """\
<!-- Written by `make docs` from the docstrings. Edit those, and not this page. -->

# Python reference

This page lists every public name, with the text that `help()` shows for it. A method or attribute
that is not listed here is internal, and may change. [Contributing](contributing.md) describes those
that a new space, predictor or runner needs. [Reference](reference.md) lists the commands.

The examples assume `import archsift`, and that the names of their own module are imported. Where
one uses a `space`, a `study`, a `trial` or a `train` function without making it, that stands for
your own.
"""

# The text under "Returns:" is one description. A colon in its first line would be taken to end a
# type, which is dropped: tests/test_reference.py catches that.
PARSING = {"returns_multiple_items": False, "returns_named_value": False, "warnings": False}


class Entry(NamedTuple):
    """A public class or function, or a public member of a class."""

    module: str
    name: str
    """Such as "Study" or "Study.ask"."""
    source: griffe.Object

    @property
    def is_called(self) -> bool:
        if self.source.is_class:
            return self.name not in NOT_CALLED and "__init__" in self.source.all_members
        return self.source.is_function

    @property
    def parameters(self) -> list[griffe.Parameter]:
        listed = self.source.parameters if self.is_called else []
        return [parameter for parameter in listed if parameter.name not in ("self", "cls")]

    @property
    def sections(self) -> list[griffe.DocstringSection]:
        docstring = self.source.docstring
        return docstring.parse("google", **PARSING) if docstring else []

    def described(self, kind: str) -> dict[str, str]:
        """The description of each name in the sections of a kind, such as "parameters"."""
        items = [item for s in self.sections if s.kind.value == kind for item in s.value]
        return {item.name.lstrip("*"): item.description for item in items}

    @property
    def examples(self) -> list[str]:
        return [code for section in self.sections for code in examples_in(section)]


def examples_in(section: griffe.DocstringSection) -> list[str]:
    if section.kind.value == "examples":
        return [text for kind, text in section.value if kind.value == "examples"]
    if section.kind.value == "admonition" and section.value.kind == "example":
        return [section.value.contents]
    return []


def public_names() -> Iterator[Entry]:
    """Each public class and function, module by module."""
    package = griffe.load("archsift", search_paths=[DOCS.parent / "src"], allow_inspection=False)
    for path in MODULES:
        module = package.modules_collection[path]
        for name in sorted(ONLY.get(path, module.exports), key=str.lower):
            member = module[name]
            yield Entry(path, name, member.final_target if member.is_alias else member)


def public_members(owner: Entry) -> list[Entry]:
    """A class's public methods, properties and fields."""
    if not owner.source.is_class or owner.name in PROTOCOL_ONLY:
        return []
    members = owner.source.members
    if owner.name == "Space":
        names, members = SPACE_MEMBERS, owner.source.all_members
    elif any(base.name == "Space" for base in owner.source.mro()):
        names = []
    else:
        # An argument that is kept as an attribute is described once, unless there is more to say.
        arguments = owner.described("parameters").keys() & members.keys()
        left_out = {name for name in arguments if not members[name].docstring}
        left_out -= owner.described("attributes").keys()
        left_out |= INTERNAL.get(owner.name, set())
        names = [name for name in members if not name.startswith("_") or name == "__call__"]
        names = [name for name in names if name not in left_out]
    return [Entry(owner.module, f"{owner.name}.{name}", members[name]) for name in names]


def attribute_text(owner: Entry, member: Entry) -> str:
    """A field's or property's own docstring, or else its line under its class's "Attributes:"."""
    own = [section.value for section in member.sections if section.kind.value == "text"]
    own += member.described("returns").values()
    return " ".join(own) or owner.described("attributes").get(member.source.name, "")


def signature(entry: Entry) -> str:
    """The call with its defaults and without its types, which the descriptions give in words."""
    words = []
    for parameter in entry.parameters:
        kind = parameter.kind.name
        if kind == "keyword_only" and not any(word.startswith("*") for word in words):
            words.append("*")
        if stars := {"var_positional": "*", "var_keyword": "**"}.get(kind):
            words.append(stars + parameter.name)
        elif parameter.default is None:
            words.append(parameter.name)
        else:
            words.append(f"{parameter.name}={parameter.default}")
    return f"{entry.name}({', '.join(words)})"


def bullet(name: object, description: str) -> str:
    return f"- `{name}`: " + textwrap.indent(description, "  ").lstrip()


def code_block(code: str) -> str:
    # The comment is for tests/test_docs.py. These examples are run by tests/test_reference.py.
    return f"<!-- not run -->\n```{'pycon' if '>>>' in code else 'python'}\n{code}\n```"


def paragraphs(section: griffe.DocstringSection) -> list[str]:
    """A section of a docstring as Markdown."""
    if examples := examples_in(section):
        return [code_block(code) for code in examples]
    match section.kind.value:
        case "text":
            return [section.value]
        case "parameters":
            return ["\n".join(bullet(item.name, item.description) for item in section.value)]
        case "returns" | "yields":
            return [f"**{section.kind.value.title()}:** {section.value[0].description}"]
        case "raises":
            return [f"**Raises** `{item.annotation}`: {item.description}" for item in section.value]
        case "admonition":
            return [f"**{section.title}:** {section.value.contents}"]
        case "attributes":
            return []  # listed with the properties
    raise ValueError(f"A docstring has a section that this script cannot write: {section.kind}")


def blocks(entry: Entry, level: int) -> Iterator[str]:
    """The heading and paragraphs for a name, followed by those of its members."""
    yield f"{'#' * level} `{entry.name}`"
    if entry.is_called:
        yield f"`{signature(entry)}`"
    for section in entry.sections:
        yield from paragraphs(section)
    members = public_members(entry)
    if attributes := [member for member in members if member.source.is_attribute]:
        yield "**Attributes:**"
        yield "\n".join(bullet(a.source.name, attribute_text(entry, a)) for a in attributes)
    for member in members:
        if member.source.is_function:
            yield from blocks(member, level + 1)


def page(entries: list[Entry]) -> str:
    """The text of api.md."""
    by_module = {path: [entry for entry in entries if entry.module == path] for path in MODULES}
    contents = ["| Module | Names |", "|---|---|"]
    body = []
    for path, names in by_module.items():
        listed = ", ".join(f"`{entry.name}`" for entry in names)
        contents.append(f"| [`{path}`](#{path.replace('.', '')}) | {listed} |")
        body.append(f"## `{path}`")
        body += [block for entry in names for block in blocks(entry, level=3)]
    return "\n\n".join([INTRODUCTION.strip(), "\n".join(contents), *body]) + "\n"


if __name__ == "__main__":
    (DOCS / "api.md").write_text(page(list(public_names())), encoding="utf-8")
