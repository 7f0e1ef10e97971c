"""The report, opened from a file in a real browser."""

import collections
import itertools
import json
import math
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

import archsift
from archsift.analysis.diagnostics import Analysis
from archsift.report import write_report

HOSTILE = "</script><img src=x onerror=\"document.title='hacked'\"><a href='x'>{{7*7}}</a>"
TOKEN = "hf_made_up_token"
# What is left of a small screen beside the browser's own bars.
SCREENS = {"phone": (375, 600), "laptop": (1280, 600)}


@pytest.fixture(scope="module")
def chromium():
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not program or not driver:
        assert not os.environ.get("CI"), "CI must have a browser"
        pytest.skip("chromium and chromedriver are not on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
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


@pytest.fixture
def browser(chromium):
    yield chromium
    errors = chromium.get_log("browser")
    chromium.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    chromium.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": []})
    assert errors == []


@pytest.fixture
def show(browser, tmp_path):
    return lambda study: browser.get(write_report(study, tmp_path / "r.html").as_uri())


def find(browser, selector):
    return browser.find_element(By.CSS_SELECTOR, selector)


def box(browser, selector):
    script = "return document.querySelector(arguments[0]).getBoundingClientRect().toJSON()"
    return browser.execute_script(script, selector)


def use_screen(browser, name):
    width, height = SCREENS[name]
    screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": name == "phone"}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)


def sections(browser):
    return browser.execute_script(
        "return [...document.querySelectorAll('section')].map(e => e.id).join(' ')"
    )


def assert_the_answer_fits_the_first_screen(browser):
    for name, (width, height) in SCREENS.items():
        use_screen(browser, name)
        browser.execute_script("scrollTo(0, 0)")
        assert box(browser, "#answer")["bottom"] <= height
        assert browser.execute_script("return document.documentElement.scrollWidth") <= width


def copied_by(browser, button):
    browser.execute_script("arguments[0].scrollIntoView({block: 'center', inline: 'end'})", button)
    button.click()
    WebDriverWait(browser, 30, 0.02).until(lambda _: button.text == "Copied")
    field = browser.execute_script("return document.body.appendChild(element('textarea'))")
    field.click()
    browser.execute_cdp_cmd("Input.dispatchKeyEvent", {"type": "keyDown", "commands": ["paste"]})
    return json.loads(field.get_property("value"))


def heading(browser, name):
    return f"#trials th:nth-child({texts(browser, '#trials th').index(name) + 1})"


def column(browser, name, table="#trials"):
    return texts(browser, f"{table} td:nth-child({texts(browser, f'{table} th').index(name) + 1})")


def filter_by(browser, name, text):
    field = find(browser, f"{heading(browser, name)} input")
    field.clear()
    field.send_keys(text)


@pytest.fixture(scope="module")
def trade_off(tmp_path_factory):
    parts = {
        "cell": archsift.EdgeCellSpace(["none", "<b>conv", "pool"], zero="none"),
        "fit": archsift.ChoiceSpace({"note": [HOSTILE, "plain"], "lr": archsift.Range(0.0, 1.0)}),
    }

    def train(trial):
        if trial.number == 4:
            raise RuntimeError(HOSTILE)
        size = trial.arch.count("conv")
        return {HOSTILE: size - trial.config["fit"]["lr"], "ms": size + trial.number / 100}

    study = archsift.Study(
        archsift.ProductSpace(parts),
        path=tmp_path_factory.mktemp("studies") / "run",
        objectives={HOSTILE: "maximize", "ms": "minimize"},
        limits=["ms<=2.5"],
    )
    study.optimize(train, 24)
    study.ask()
    write_report(study, logs=True)
    return study


def test_the_front_follows_the_answer_and_users_text_stays_text(browser, trade_off):
    browser.get((trade_off.path / "report.html").as_uri())
    assert sections(browser) == "answer front best failures search effects predictor trials"
    assert (browser.title, texts(browser, "img, a[href=x]")) == ("run: archsift report", [])
    assert texts(browser, "#best .wide .label").count("<b>conv") == trade_off.best.arch.count(
        "conv"
    )
    assert len(texts(browser, "#search .dots circle")) == 23
    assert HOSTILE in texts(browser, "#trials pre")[0]
    assert set(column(browser, "note")) == {HOSTILE, "plain"}
    front = [str(trial.number) for trial in trade_off.front]
    assert column(browser, "trial", "#front") == front
    *command, number = texts(browser, "#front code")[0].split()
    assert (command[1], command[3], number in front) == ("export", "--trial", True)
    find(browser, f"{heading(browser, HOSTILE)} button").click()
    assert set(column(browser, "trial")[-2:]) == {"4", "24"}
    assert_the_answer_fits_the_first_screen(browser)


def test_a_limit_is_drawn_between_the_results_that_meet_it_and_the_rest(browser, trade_off):
    browser.get((trade_off.path / "report.html").as_uri())
    line = box(browser, "#front path.limit")["x"]
    results = [trial for trial in trade_off.trials if trial.state == "complete"]
    assert {trial.metrics["ms"] > 2.5 for trial in results} == {True, False}
    for trial in results:
        dot = box(browser, f"#front circle[data-trial='{trial.number}']")
        assert (dot["x"] + dot["width"] / 2 > line) == (trial.metrics["ms"] > 2.5)


def test_it_fits_a_phone_and_scrolls_by_touch_over_a_chart(browser, trade_off):
    use_screen(browser, "phone")
    browser.get((trade_off.path / "report.html").as_uri())
    browser.execute_script("document.querySelectorAll('details').forEach(e => e.open = true)")
    assert browser.execute_script("return document.documentElement.scrollWidth") == 375
    assert box(browser, ".y-tick")["height"] >= 11
    browser.execute_script("document.querySelector('.plot').scrollIntoView({block: 'center'})")
    chart, before = box(browser, ".plot"), browser.execute_script("return scrollY")
    start = chart["y"] + 0.7 * chart["height"]
    for step, kind in enumerate(["touchStart", *["touchMove"] * 8]):
        touch = {"type": kind, "touchPoints": [{"x": 200, "y": start - 20 * step}]}
        browser.execute_cdp_cmd("Input.dispatchTouchEvent", touch)
    browser.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    WebDriverWait(browser, 30).until(lambda b: b.execute_script("return scrollY") > before + 100)


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_it_follows_the_theme(browser, trade_off, theme):
    features = [{"name": "prefers-color-scheme", "value": theme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
    browser.get((trade_off.path / "report.html").as_uri())

    def is_light(selector, name):
        colour = find(browser, selector).value_of_css_property(name)
        return int(colour.partition("(")[2].split(",")[1]) > 128

    assert is_light("section", "background-color") == (theme == "light")
    for selector, name in [("h2", "color"), (".x-tick", "fill"), (".label", "fill")]:
        assert is_light(selector, name) == (theme == "dark")


def test_any_trials_config_copies_exactly(browser, show):
    choices = {"rate": [1.0, 0.5], "seed": [2**60 + 1, 3], "note": [HOSTILE, "é"]}
    blocks = archsift.Repeat({"heads": [2, 4]}, length=(1, 2))
    decay = archsift.Options([0.1, 0.2], when={"rate": [0.5]})
    study = archsift.Study(archsift.ChoiceSpace(choices | {"blocks": blocks, "decay": decay}))
    configs = [
        {name: values[n] for name, values in choices.items()} | {"blocks": [{"heads": 2}] * (n + 1)}
        for n in (0, 1)
    ]
    configs[1]["decay"] = 0.2
    study.add_all(configs, [0.0, 1.0])
    show(study)
    assert copied_by(browser, find(browser, "#copy")) == configs[1]
    assert repr(copied_by(browser, find(browser, "#trials [data-copy='0']"))) == repr(configs[0])

    browser.execute_script("delete Navigator.prototype.clipboard")
    find(browser, "#trials [data-copy='1']").click()
    assert json.loads(browser.execute_script("return getSelection().toString()")) == configs[1]


def test_a_failure_shows_its_cause_and_links_to_its_log_but_quotes_nothing(browser, cli, tmp_path):
    study = archsift.Study(archsift.ChoiceSpace({"n": list(range(9))}), path="my #run")
    script = f"import sys; print('x' * 5000, '\\n\\x1b[31m{TOKEN}\\x1b[0m'); sys.exit(7)"
    study.optimize([sys.executable, "-c", script, "{n}"], 1)
    study.tell(study.ask(), failed=f"denied for {TOKEN}")
    (tmp_path / "out").mkdir()
    assert cli("report --out out/r.html", "my #run").out == "out/r.html\n"
    assert TOKEN not in Path("out/r.html").read_text()
    browser.get((tmp_path / "out/r.html").as_uri())
    assert column(browser, "failure") == ["exited with code 7 log", "was reported as failed"]
    for link in (find(browser, "#trials a"), find(browser, "#failures .log")):
        assert link.get_dom_attribute("href") == "../my%20%23run/trials/0/log.txt"
        assert link.get_property("href") == study.trials[0].log.as_uri()

    assert cli("report --logs --out out/r.html", "my #run").code == 0
    browser.refresh()
    log, message = texts(browser, "#trials pre")
    assert f"[cut: the first {study.trials[0].log.stat().st_size - 3000:,} bytes" in log
    assert (log.splitlines()[-1], message) == (TOKEN, f"denied for {TOKEN}")


def test_an_exception_shows_only_its_type(browser, show, tmp_path):
    def train(trial):
        raise PermissionError(f"bad key {TOKEN}")

    study = archsift.Study(archsift.ChoiceSpace({"n": [1, 2]}))
    study.optimize(train, 1)
    show(study)
    assert column(browser, "failure") == ["raised PermissionError"]
    assert TOKEN not in (tmp_path / "r.html").read_text()


def test_choices_sort_as_numbers_and_filter_and_repeats_link_to_the_first_run(browser, show):
    space = archsift.ChoiceSpace({"width": [8, 64, 128, 1024], "lr": [1e-5, 0.01, None]})
    study = archsift.Study(space)
    for width, lr in [(128, 0.01), (8, None), (1024, 1e-5), (64, 0.01), (8, None)]:
        study.enqueue({"width": width, "lr": lr}, repeat=True)
        study.tell(study.ask(), width)
    show(study)
    find(browser, f"{heading(browser, 'lr')} button").click()
    assert column(browser, "lr") == ["0.01", "0.01", "0.00001", "null", "null"]
    for _ in range(2):
        find(browser, f"{heading(browser, 'width')} button").click()
    assert column(browser, "width") == ["8", "8", "64", "128", "1024"]
    kept = {"8": "8 8", ">=128": "128 1024", "9..128": "64 128", "!=8": "64 128 1024"}
    for text, widths in (kept | {"<1k": "8 8 64 128"}).items():
        filter_by(browser, "width", text)
        assert " ".join(column(browser, "width")) == widths
    filter_by(browser, "trial", "4")
    assert column(browser, "repeat of") == ["1"]
    find(browser, "#trials td a").click()
    assert texts(browser, "tr.found td")[0] == "1"


def test_filters_survive_back_and_a_reload_and_say_when_they_are_not_understood(browser, trade_off):
    browser.get((trade_off.path / "report.html").as_uri())
    every = column(browser, "trial")
    for name, text in [
        ("ms", ">fast"),
        ("ms", "=>2"),
        ("ms", "3..1"),
        ("ms", "2.."),
        ("note", "<3"),
    ]:
        filter_by(browser, name, text)
        assert f"“{text}” on {name} is not understood" in find(browser, "#trials .problems").text
        assert column(browser, "trial") == every
    assert texts(browser, "[aria-invalid]") == ["", ""]
    find(browser, "#trials .clear").click()
    assert not find(browser, "#trials .problems").is_displayed()

    filter_by(browser, "trial", "5..9")
    find(browser, f"{heading(browser, 'trial')} button").click()

    def assert_as_left():
        WebDriverWait(browser, 30, 0.02).until(lambda b: column(b, "trial") == list("98765"))
        assert find(browser, "#trials input").get_property("value") == "5..9"

    find(browser, "#failures [data-trial='4']").click()
    assert (texts(browser, "tr.found td")[0], column(browser, "trial")) == ("4", every[::-1])
    browser.back()
    assert_as_left()
    browser.get("about:blank")
    browser.back()
    assert_as_left()
    browser.refresh()
    assert_as_left()


@pytest.mark.parametrize("short", ["stopped", "paused"])
def test_curves_show_what_ended_early_and_what_that_saved(browser, show, short):
    def train(trial):
        for step in range(trial.step + 1, trial.until + 1):
            trial.report(score := trial.config["x"] * (1 - 0.5**step), step)
        return score

    space = archsift.ChoiceSpace({"x": archsift.Range(0.1, 1.0)})
    study = archsift.Study(space, steps=10, resumable=short == "paused", strategy="random")
    study.optimize(train, 12)
    show(study)
    trials = study.trials
    early = [trial for trial in trials if trial.state in ("stopped", "paused")]
    assert len(texts(browser, "#curves .lines path")) == len(trials)
    count = sum(trial.state == short for trial in trials)
    assert len(texts(browser, f"#curves path.{short}")) == count > 0
    assert texts(browser, "#curves path.best")[0].startswith(f"trial {study.best.number},")
    saved = sum(10 - trial.step for trial in early) / 10
    assert float(texts(browser, "#saved")[0]) == pytest.approx(saved, rel=0.005)

    for trial, cell in zip(trials, column(browser, "value"), strict=True):
        mark, _, score = cell.rpartition(": ")
        assert mark == (f"partial, step {trial.step}" if trial in early else "")
        assert float(score) == pytest.approx(trial.config["x"] * (1 - 0.5**trial.step), rel=1e-4)
    for _ in range(2):  # the lowest come first, and yet no partial score
        find(browser, f"{heading(browser, 'value')} button").click()
    is_partial = ["partial" in cell for cell in column(browser, "value")]
    assert is_partial == sorted(is_partial)
    assert_the_answer_fits_the_first_screen(browser)


def test_repeated_blocks_are_a_stack_and_a_cells_nodes_have_their_numbers(browser, show):
    layers = archsift.Repeat({"heads": [2, 4], "ffn": [64, 128]}, length=(1, 4))
    cell = archsift.EdgeCellSpace(["none", "conv", "pool"], zero="none")
    study = archsift.Study(archsift.ChoiceSpace({"cell": cell, "layers": layers}))
    blocks = [{"heads": 4, "ffn": 64}, {"heads": 2, "ffn": 128}, {"heads": 2, "ffn": 64}]
    text = "|conv~0|+|none~0|pool~1|+|conv~0|none~1|pool~2|"
    study.add({"cell": cell.configs(cell.parse([text]))[0], "layers": blocks}, 1.0)
    show(study)
    graph, stack = "#best figure:nth-of-type(1) .wide", "#best figure:nth-of-type(2)"
    boxes = [" ".join(own.split()) for own in texts(browser, f"{graph} .box")]
    assert boxes == ["input 0", "conv", "1", "pool", "2", "conv", "pool", "output 3"]
    assert texts(browser, f"{stack} .label") == [
        f"heads={own['heads']}  ffn={own['ffn']}" for own in blocks
    ]
    tops = [box(browser, f"{stack} .box:nth-of-type({n})")["y"] for n in (1, 2, 3)]
    assert tops[0] < tops[1] < tops[2]
    assert column(browser, "layers count") == ["3"]


@pytest.mark.parametrize(
    "space",
    [
        archsift.EdgeCellSpace(["sep_conv_3x3", "dil_conv_5x5", "max_pool_3x3"], nodes=5),
        archsift.ChainSpace(["conv3x3", "a_very_long_name_of_an_operation_" * 2], 6),
    ],
)
def test_a_drawing_fits_a_phone_and_can_be_read(browser, show, space):
    study = archsift.Study(space)
    study.tell(study.ask(), 1.0)
    use_screen(browser, "phone")
    show(study)
    script = """return [...document.querySelectorAll(arguments[0])]
        .map(e => e.getBoundingClientRect()).filter(r => r.width).map(r => r.toJSON())"""
    boxes = browser.execute_script(script, ".box rect")
    assert len(boxes) == len(texts(browser, ".wide .box"))
    assert all(own["left"] >= 0 and own["right"] <= 375 for own in boxes)
    assert min(own["height"] for own in browser.execute_script(script, ".label")) >= 10
    for a, b in itertools.combinations(boxes, 2):
        gaps = (max(a[i], b[i]) - min(a[j], b[j]) for i, j in [("x", "right"), ("y", "bottom")])
        assert max(gaps) > 0


def test_a_study_with_no_trials_says_so(browser, show):
    show(archsift.Study(archsift.ChoiceSpace({"n": [1, 2]})))
    assert texts(browser, "#answer p")[0] == "The study has no trials."
    assert sections(browser) == "answer"
    assert_the_answer_fits_the_first_screen(browser)


def test_a_study_with_only_failures_leads_to_them(browser, show):
    study = archsift.Study(archsift.ChoiceSpace({"n": [1, 2, 3], "act": ["relu", "gelu"]}))
    for n in (1, 2, 3):
        study.enqueue({"n": n, "act": "gelu"})
        study.tell(study.ask(), failed="no data")
    show(study)
    assert texts(browser, "#answer h2") == ["There is no winner yet"]
    assert Analysis(study).budget_advice.answer in texts(browser, "#budget")[0]
    assert texts(browser, "#answer a[href='#failures']") == ["See why 3 trials failed."]
    assert texts(browser, ".shared")[0].startswith("All have act = gelu. That may be chance")
    assert copied_by(browser, find(browser, "[data-copy='2']")) == {"n": 3, "act": "gelu"}
    assert_the_answer_fits_the_first_screen(browser)


def test_a_shrunk_model_with_many_long_names_reads_well(browser, show):
    import torch

    layers = {}
    for n in range(40):
        layers[f"feed_forward_expansion_number_{n}"] = torch.nn.Linear(4, 4)
        layers[f"activation_{n}"] = torch.nn.Tanh()
    model = torch.nn.Sequential(collections.OrderedDict(layers))
    batches = torch.linspace(-1, 1, 256).reshape(64, 4).split(8)
    study = archsift.shrink(model, batches, "params <= 50%", progress=False).study
    show(study)
    assert_the_answer_fits_the_first_screen(browser)
    assert sections(browser) == "answer best baseline signals trials"
    best, original = study.best.metrics["params"], study.baseline.metrics["params"]
    tile = texts(browser, ".tiles div")[1]
    assert tile == f"{best:.0f}params{100 * (best / original - 1):.3g}% vs. baseline"
    assert texts(browser, "#best dt") == list(study.best.config)
    assert texts(browser, "#trials th")[:4] == ["trial", "state", "closeness", "params"]

    use_screen(browser, "phone")
    assert max(box(browser, own)["height"] for own in ("#best", "#baseline")) < 2 * 600
    before = box(browser, "#trials td")["x"]
    browser.execute_script("document.querySelector('#trials .scrolls').scrollLeft = 1e6")
    assert box(browser, "#trials td:nth-child(2)")["right"] < 0
    assert box(browser, "#trials td")["x"] == pytest.approx(before, abs=1)


def test_every_effect_value_caution_and_prior_is_on_the_page(browser, show):
    choices = {"backbone": [f"net{n}" for n in range(16)]} | {f"c{n}": [0, 1] for n in range(14)}
    space = archsift.ChoiceSpace(choices)
    configs = space.configs(space.sample(80, np.random.default_rng(0)))
    scores = [5 * config["c3"] + int(config["backbone"][3:]) / 10 for config in configs]
    earlier = archsift.Study(space)
    earlier.add_all(configs, scores)
    study = archsift.Study(space, prior=earlier)
    study.add_all(configs, scores)
    study.enqueue(configs[0] | {"c0": 1 - configs[0]["c0"]})
    study.tell(study.ask(), failed="no memory")
    show(study)
    analysis = Analysis(study)
    levels = [level for effect in analysis.effects for level in effect.levels]
    assert sorted(texts(browser, ".effect summary b")) == sorted(choices)
    assert texts(browser, ".effect summary b")[0] == "c3"
    assert texts(browser, ".level b") == [level.label for level in levels]
    assert len(texts(browser, ".mark")) == sum(level.is_good for level in levels) > 0
    assert texts(browser, ".counts .failed") == ["1 failed"] * len(choices)
    said = " ".join(texts(browser, "#sure, #cautions"))
    assert {said.count(own.replace("`", "")) for own in analysis.cautions} == {1}
    assert texts(browser, "#signals li") == [str(study.priors[0])]


def test_ten_thousand_trials_are_paged_and_sorted_as_a_whole(browser, show, tmp_path):
    space = archsift.ChoiceSpace({"a": list(range(100)), "b": list(range(100))})
    study, scores = archsift.Study(space), np.random.default_rng(0).permutation(10_000).tolist()
    study.add_all([{"a": n // 100, "b": n % 100} for n in range(10_000)], scores)
    show(study)
    assert (tmp_path / "r.html").stat().st_size < 2e6
    assert len(column(browser, "trial")) == 200
    find(browser, f"{heading(browser, 'value')} button").click()
    assert column(browser, "value")[0] == "9999"
    find(browser, "#trials .next").click()
    assert column(browser, "value")[0] == "9799"
    assert "the 10,000 marked" in texts(browser, "#search .note")[0]


@pytest.mark.parametrize("results", [[], [math.nan], [1.0] * 12, [0.0], [1e-300, 1e300, 1.0]])
@pytest.mark.parametrize(
    "space", [archsift.ChainSpace(["a", "b"], 5), archsift.NodeCellSpace(["a"], 5)]
)
def test_a_report_of_few_flat_or_extreme_results_opens_cleanly(browser, show, space, results):
    study = archsift.Study(space)
    for result in results:
        study.tell(study.ask(), result)
    show(study)
    assert len(texts(browser, "#trials tbody tr")) == len(results)
