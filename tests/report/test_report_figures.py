"""The report's charts as figures."""

from xml.etree import ElementTree

import numpy as np
import pytest

import archsift
from archsift.errors import InputError
from archsift.report import figures, write_report

SVG = "{http://www.w3.org/2000/svg}"


def dots(figure):
    """Each trial's dot, in percent from the left and from the top."""
    circles = ElementTree.fromstring(figure.svg).iterfind(f".//{SVG}circle[@data-trial]")
    return {int(c.get("data-trial")): [float(c.get(n)[:-1]) for n in ("cx", "cy")] for c in circles}


def study_of(scores, **settings):
    study = archsift.Study(archsift.ChoiceSpace({"n": list(range(100))}), **settings)
    study.add_all([{"n": n} for n in range(len(scores))], scores)
    return study


def test_figures_are_svg_whatever_the_names_and_can_be_saved(tmp_path):
    odd = "<a&\x01>"
    space = archsift.ChoiceSpace(
        {"x": archsift.Range(0, 50), "ops": archsift.Repeat([odd, "b"], 2)}
    )
    study = archsift.Study(space, objectives={odd: "maximize", "ms": "minimize"}, limits=["mb<40"])
    study.optimize(lambda trial: dict.fromkeys([odd, "ms", "mb"], trial.config["x"]), 20)
    found = figures(study)
    names = {"front:ms", "limit:mb", "progress", "predictions", "effects", "architecture:ops"}
    assert found.keys() == names
    for figure in found.values():
        assert ElementTree.parse(figure.save(tmp_path / "a.svg")).getroot().tag == f"{SVG}svg"
        assert figure._repr_svg_() == (tmp_path / "a.svg").read_text("utf-8")
    with pytest.raises(InputError, match=r"must end in \.svg"):
        found["progress"].save(tmp_path / "a.png")


def test_a_study_without_results_has_no_figures():
    assert figures(archsift.Study(archsift.ChoiceSpace({"n": [1, 2]}))) == {}


@pytest.mark.parametrize("scores", [[1, 2, 3], [0.001, 0.1, 10], [-1e-9, 0, 1e-9]])
def test_a_score_lies_at_its_tick_on_a_plain_or_a_log_scale(scores):
    figure = figures(study_of(scores))["progress"]
    ticks = ElementTree.fromstring(figure.svg).iterfind(f".//{SVG}text[@class='y-tick']")
    heights = {float(tick.text): float(tick.get("y")[:-1]) for tick in ticks}
    assert [y for _, y in dots(figure).values()] == pytest.approx([heights[s] for s in scores])


def test_a_collapsed_run_does_not_flatten_the_rest_and_is_owned_up_to():
    losses = [*np.linspace(1, 2, 40).tolist(), 1e6]
    figure = figures(study_of(losses, direction="minimize"))["progress"]
    heights = [y for _, y in dots(figure).values()]
    assert (heights[-1], heights[0] - heights[-2] > 30) == (0, True)
    assert "1 far worse score." in figure.svg


def test_results_from_outside_a_narrowed_space_keep_their_choices(tmp_path):
    study_of([1.0, 2.0, 3.0], path=tmp_path)
    narrowed = archsift.Study(archsift.ChoiceSpace({"n": [0, 1]}), path=tmp_path)
    page = write_report(narrowed).read_text("utf-8")
    assert '"values":["added","added","outside the space"]' in page
    assert '{"name":"n","kind":"value","values":[0,1,2]}' in page


def test_a_report_is_of_one_moment_while_a_search_goes_on(tmp_path):
    class Busy(archsift.Study):
        def snapshot(self):
            n = len(other.trials)
            other.add({"n": n}, {"gain": n, "ms": n})
            return super().snapshot()

    space = archsift.ChoiceSpace({"n": list(range(1000))})
    objectives = {"gain": "maximize", "ms": "minimize"}
    other = archsift.Study(space, path=tmp_path, objectives=objectives)
    page = write_report(Busy.load(tmp_path)).read_text("utf-8")
    assert "· 1 result\n" in page
    assert "The front has 1 architecture." in page


def test_a_report_makes_its_folder_and_refuses_to_be_one(tmp_path):
    study = archsift.Study(archsift.BitSpace(2))
    assert archsift.report.write_report(study, tmp_path / "new" / "r.html").is_file()
    with pytest.raises(archsift.InputError, match="is a folder"):
        archsift.report.write_report(study, tmp_path / "new")
