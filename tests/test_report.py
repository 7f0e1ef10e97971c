import math
import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

import archsift
from archsift.report import write_report
from archsift.study.analysis import Analysis

HOSTILE = "</script><img src=x onerror=\"document.title='hacked'\"><a href='x'>{{7*7}}</a>"


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not chromium or not driver:
        assert not os.environ.get("CI"), "CI must have a browser"
        pytest.skip("chromium and chromedriver are not on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync" + " no-sandbox" * (os.geteuid() == 0)
    for flag in flags.split():
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


def texts(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent.trim())"
    return browser.execute_script(script, selector)


def test_the_report_answers_in_order_sorts_and_keeps_users_text_as_text(browser, cli, tmp_path):
    parts = {
        "cell": archsift.EdgeCellSpace(["none", "<b>conv", "pool"], zero="none"),
        "fit": archsift.ChoiceSpace({"note": [HOSTILE, "plain"], "lr": archsift.Range(0.0, 1.0)}),
    }

    def train(trial):
        if trial.number == 4:
            raise RuntimeError(HOSTILE)
        size = trial.arch.count("conv")
        return {HOSTILE: size - trial.config["fit"]["lr"], "ms": size + trial.number / 100}

    objectives = {HOSTILE: "maximize", "ms": "minimize"}
    study = archsift.Study(archsift.ProductSpace(parts), path="run", objectives=objectives)
    study.optimize(train, 24)
    study.ask()
    assert cli("report run").out == "run/report.html\n"
    browser.get((tmp_path / "run" / "report.html").as_uri())
    sections = [
        section.get_attribute("id") for section in browser.find_elements(By.TAG_NAME, "section")
    ]
    assert sections == ["best", "outlook", "search", "predictor", "effects", "front", "trials"]
    assert browser.get_log("browser") == []
    assert (browser.title, texts(browser, "img, a")) == ("run: archsift report", [])
    assert texts(browser, "#best text").count("<b>conv") == study.best.arch.count("conv")
    assert texts(browser, "#progress .ytitle") == [HOSTILE]
    assert len(texts(browser, "#progress .point")) == 23
    assert HOSTILE in texts(browser, "#trials pre")[0]
    assert len(texts(browser, "#front tbody tr")) == len(study.front)
    browser.find_elements(By.CSS_SELECTOR, "#trials th button")[3].click()
    order = texts(browser, "#trials td:first-child")
    assert (order[0], set(order[-2:])) == (str(study.best.number), {"4", "24"})


@pytest.mark.parametrize("results", [[], [math.nan], [1.0] * 12])
@pytest.mark.parametrize(
    "space", [archsift.ChainSpace(["a", "b"], 5), archsift.NodeCellSpace(["a"], 5)]
)
def test_a_report_of_few_or_flat_results_opens_cleanly(browser, tmp_path, space, results):
    study = archsift.Study(space)
    for result in results:
        study.tell(study.ask(), result)
    browser.get(write_report(study, tmp_path / "r.html").as_uri())
    assert browser.get_log("browser") == []
    assert len(texts(browser, "#trials tbody tr")) == len(results)


def test_the_analysis_finds_what_matters_and_when_to_stop():
    space = archsift.ChoiceSpace({"idle": list("abcd"), "depth": list(range(8)), "odd": [0, 1]})
    study, answers = archsift.Study(space), []
    for budget in (5, 50, 64):
        study.optimize(lambda trial: trial.config["depth"] + trial.config["odd"] / 2, budget)
        answers.append(Analysis(study).outlook.answer)
    assert answers == ["Yes", "Probably not", "No"]
    effects = Analysis(study).effects
    assert [effect.name for effect in effects] == ["depth", "odd", "idle"]
    assert effects[0].medians["7"] == pytest.approx(7.25, abs=0.4)
