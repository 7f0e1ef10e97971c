"""The docstrings of the public names are whole, their examples run, and docs/api.md has them."""

import doctest
import importlib
import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

import archsift

DOCS = Path(__file__).parents[1] / "docs"
api = SimpleNamespace(**runpy.run_path(str(DOCS / "make_api.py")))
NAMES = list(api.public_names())
MEMBERS = [(owner, member) for owner in NAMES for member in api.public_members(owner)]
ENTRIES = NAMES + [member for _, member in MEMBERS]
# An example that needs a cluster, a download or a model of the user's starts with this comment.
NOT_RUN = "# Not run"


def label(entry):
    return f"{entry.module}.{entry.name}"


def test_the_page_is_up_to_date():
    is_current = (DOCS / "api.md").read_text(encoding="utf-8") == api.page(NAMES)
    assert is_current, "Run `make docs`."


def test_every_public_name_is_described():
    bare = [label(e) for e in ENTRIES if not e.source.is_attribute and not e.sections]
    for owner, member in MEMBERS:
        if member.source.is_attribute and not api.attribute_text(owner, member):
            bare.append(label(member))
    assert not bare, f"These have no description: {bare}"


def test_every_argument_has_an_entry_and_every_entry_an_argument():
    mismatched = {}
    for entry in ENTRIES:
        described = {name for name, text in entry.described("parameters").items() if text}
        if names := described ^ {parameter.name for parameter in entry.parameters}:
            mismatched[label(entry)] = sorted(names)
    assert not mismatched, f"The Args and the signature differ in these: {mismatched}"


def test_every_return_value_is_described():
    functions = [entry for entry in ENTRIES if entry.source.is_function]
    returning = [entry for entry in functions if str(entry.source.returns) != "None"]
    bare = [label(entry) for entry in returning if not entry.described("returns")]
    assert not bare, f"These have no Returns: {bare}"


def words_in(*texts):
    return set(re.findall(r"\w+", " ".join(texts)))


def test_the_page_loses_no_word_of_a_docstring():
    headings = ["Args", "Attributes", "Example", "Examples", "Raises", "Returns"]
    lost = {}
    for entry in ENTRIES:
        if entry.sections and not entry.source.is_attribute:
            internal = api.INTERNAL.get(entry.name, ())
            unwritten = [entry.described("attributes").get(name, "") for name in internal]
            expected = words_in(entry.source.docstring.value)
            expected -= words_in(*headings, *internal, *unwritten)
            if missing := expected - words_in(*api.blocks(entry, level=3)):
                lost[label(entry)] = sorted(missing)
    assert not lost, f"Is there a colon in the first line of a Returns? These are lost: {lost}"


def test_the_members_that_are_left_out_exist():
    classes = {entry.name: entry.source for entry in NAMES}
    assert (api.NOT_CALLED | api.PROTOCOL_ONLY) - set(classes) == set()
    for name, internal in api.INTERNAL.items():
        assert internal - set(classes[name].members) == set(), name


class ShownOutput(doctest.OutputChecker):
    """Compares what an example prints only where the example shows it."""

    def check_output(self, want, got, optionflags):
        return not want or super().check_output(want, got, optionflags)


def train(trial):
    return trial.config["depth"] * trial.config["width"] / 1000


def names_of_a_user(entry):
    """What the page's introduction lets an example take for granted, and its module's names."""
    space = archsift.ChoiceSpace({"depth": [2, 4, 6, 8], "width": [16, 32, 64, 128]})
    study = archsift.Study(space, metric="accuracy", strategy="random")
    for _ in range(4):
        trial = study.ask()
        study.tell(trial, train(trial))
    module = importlib.import_module(entry.module)
    names = {name: getattr(module, name) for name in module.__all__}
    return names | {
        "__name__": "__main__",
        "archsift": archsift,
        "space": space,
        "study": study,
        "trial": study.ask(),
        "train": train,
    }


RUNNABLE = [
    pytest.param(entry, code, id=label(entry))
    for entry in ENTRIES
    for code in entry.examples
    if not code.removeprefix(">>> ").startswith(NOT_RUN)
]


@pytest.mark.parametrize(("entry", "code"), RUNNABLE)
def test_an_example_runs(entry, code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = names_of_a_user(entry)
    if ">>>" in code:
        session = doctest.DocTestParser().get_doctest(code, names, label(entry), None, 0)
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        runner = doctest.DocTestRunner(ShownOutput(), verbose=False, optionflags=flags)
        assert runner.run(session).failed == 0
    else:
        exec(code, names)


def test_every_public_name_can_be_imported():
    assert all(getattr(archsift, name) for name in archsift.__all__)
