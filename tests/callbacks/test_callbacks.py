"""The callbacks, on the real frameworks."""

import functools
import importlib
import json
import re
import subprocess
import sys
from pathlib import Path

import callback_trainings as trainings
import pytest
import torch
from callback_trainings import BATCHES, lightning_module, lightning_trainer, loader

import archsift
from archsift import channel

# Lightning advises on workers and loggers.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def search(training, metric, folder):
    """One trial of a script. Gives its metrics, its reports and the framework's own figures."""
    space = archsift.ChoiceSpace({"width": [1, 2]})
    study = archsift.Study(space, metric=metric, direction="minimize", path=folder / "run")
    study.optimize([sys.executable, trainings.__file__, training, str(folder)], budget=1)
    entry = study.snapshot().record.entries[0]
    expected = json.loads((folder / "expected.json").read_text())
    return study.best, entry.stretch.reports, expected


def curve(reports, name):
    """The logged values. The frameworks print them too, rounded and with no step."""
    return [(report.step, report.metrics[name]) for report in reports if report.step is not None]


@pytest.mark.parametrize(
    ("training", "metric", "test_metric"),
    [
        ("unchanged_lightning", "val_loss", "test_val_loss"),
        ("huggingface_with_callback", "eval_loss", "final_eval_loss"),
        ("keras_with_callback", "val_loss", "test_loss"),
    ],
)
def test_a_search_records_what_the_framework_computed(training, metric, test_metric, tmp_path):
    best, reports, expected = search(training, metric, tmp_path)
    assert len(set(expected["curve"])) == 3
    assert curve(reports, metric) == list(enumerate(expected["curve"], 1))
    assert best.value == expected["curve"][-1] != expected["test"]
    assert best.metrics[test_metric] == expected["test"]


def test_trials_in_the_searchs_own_process_each_start_with_free_names(tmp_path):
    expected = []

    def train(trial):
        expected.append(trainings.unchanged_lightning(trial.dir))

    space = archsift.ChoiceSpace({"width": [1, 2]})
    study = archsift.Study(space, metric="test_val_loss", direction="minimize", path=tmp_path)
    study.optimize(train, budget=2)
    assert [trial.value for trial in study.trials] == [figures["test"] for figures in expected]
    assert not any("final_val_loss" in trial.metrics for trial in study.trials)


def test_two_processes_report_the_reduced_value_once(tmp_path):
    _, reports, expected = search("two_lightning_processes", "val_loss", tmp_path)
    assert curve(reports, "val_loss") == list(enumerate(expected["curve"], 1))
    assert curve(reports, "mean_rank") == [(1, 0.5), (2, 0.5)]


@pytest.fixture
def reported(tmp_path, monkeypatch):
    """Puts this process in a trial. Gives the (step, value) pairs that were logged for a name."""
    path = tmp_path / "reports.jsonl"
    path.touch()
    monkeypatch.setenv(channel.FILE_VARIABLE, str(path))

    def read(name):
        lines = [json.loads(line) for line in path.read_text().splitlines()]
        return [(line.get("step"), line[name]) for line in lines if name in line]

    return read


@pytest.fixture
def lightning():
    return importlib.import_module("lightning.pytorch")


def fit(package, folder, checkpoint=None, **options):
    trainer = lightning_trainer(package, folder, enable_progress_bar=False, **options)
    trainer.fit(lightning_module(package), loader(), loader(), ckpt_path=checkpoint)
    return trainer


def test_the_entry_points_add_nothing_and_import_no_framework_outside_a_search():
    code = """if True:
        import sys
        from importlib.metadata import entry_points
        for group in ("lightning.pytorch", "pytorch_lightning"):
            assert entry_points(group=f"{group}.callbacks_factory")["archsift"].load()() == []
        assert not {"numpy", "torch"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", ["lightning", "pytorch_lightning"])
def test_lightning_reports_once_where_the_script_adds_the_callback_too(name, reported, tmp_path):
    own = importlib.import_module(f"archsift.callbacks.{name}").ArchsiftCallback()
    trainer = fit(importlib.import_module(name), tmp_path, max_epochs=2, callbacks=[own])
    assert sum(type(callback) is type(own) for callback in trainer.callbacks) == 2
    assert reported("updates") == [(1, BATCHES), (2, 2 * BATCHES)]


@pytest.mark.parametrize(
    ("options", "updates"),
    [
        ({"max_epochs": 2, "val_check_interval": 0.5}, [(1, 4), (2, 8)]),
        ({"max_epochs": 2, "val_check_interval": 3}, [(1, 3), (2, 8)]),
        ({"max_epochs": 4, "check_val_every_n_epoch": 2}, [(2, 8), (4, 16)]),
        ({"max_epochs": 2, "val_check_interval": "00:01:00:00"}, [(2, 8)]),
        ({"max_epochs": 2, "max_steps": 6, "val_check_interval": {"hours": 1}}, [(2, 6)]),
        ({"max_epochs": 2, "limit_val_batches": 0}, []),
    ],
)
def test_lightning_reports_each_epochs_own_values(options, updates, lightning, reported, tmp_path):
    fit(lightning, tmp_path, **options)
    assert reported("updates") == updates
    assert reported("epochs_done") == [(n, n) for n in range(1, options["max_epochs"] + 1)]


def test_lightning_counts_validations_in_a_training_without_epochs(lightning, reported, tmp_path):
    options = {"val_check_interval": 3, "check_val_every_n_epoch": None}
    trainer = fit(lightning, tmp_path, max_steps=6, **options)
    fit(lightning, tmp_path, trainer.checkpoint_callback.best_model_path, max_steps=12, **options)
    assert reported("updates") == [(1, 3), (2, 6), (3, 9), (4, 12)]


@pytest.mark.parametrize(
    "saving",
    [
        {"save_on_train_epoch_end": True},
        {"save_on_train_epoch_end": False},
        {"every_n_train_steps": BATCHES},
    ],
)
def test_lightning_counts_on_after_a_resume(saving, lightning, reported, tmp_path):
    saver = lightning.callbacks.ModelCheckpoint(tmp_path, **saving)
    fit(lightning, tmp_path, max_epochs=2, callbacks=[saver])
    fit(lightning, tmp_path, saver.best_model_path, max_epochs=4)
    # Lightning may validate the checkpoint's epoch again.
    assert sorted(set(reported("updates"))) == [(n, n * BATCHES) for n in (1, 2, 3, 4)]


def test_lightning_keeps_apart_metrics_that_share_a_name(lightning, reported, tmp_path):
    module = lightning_module(lightning)
    module.on_train_epoch_end = lambda: module.log("updates", -1.0)
    trainer = lightning_trainer(lightning, tmp_path, max_epochs=3, check_val_every_n_epoch=2)
    trainer.fit(module, loader(), loader())
    for _ in range(2):
        trainer.validate(module, loader())
    assert reported("updates") == [(2, 8), (3, 12)]
    assert reported("final_updates") == reported("final2_updates") == [(None, 12)]


def huggingface_trainer(folder, **options):
    from archsift.callbacks.huggingface import ArchsiftCallback

    return trainings.huggingface_trainer(folder, [ArchsiftCallback()], **options)


@pytest.mark.parametrize(
    ("options", "evaluation_of_each_step"),
    [
        ({"num_train_epochs": 2, "eval_strategy": "steps", "eval_steps": 2}, [1, 3]),
        ({"num_train_epochs": 1.5, "eval_strategy": "epoch"}, [0, 1]),
        ({"max_steps": 7, "eval_strategy": "steps", "eval_steps": 3}, [0, 1, 2]),
        ({"max_steps": 8, "eval_strategy": "steps", "eval_steps": 0.25}, [0, 1, 2, 3]),
    ],
)
def test_huggingface_steps_rise_by_one(options, evaluation_of_each_step, reported, tmp_path):
    trainer = huggingface_trainer(tmp_path, **options)
    trainer.train()
    losses = [trainings.evaluations(trainer)[index] for index in evaluation_of_each_step]
    assert reported("eval_loss") == list(enumerate(losses, 1))


def test_huggingface_counts_on_after_a_resume_with_two_data_sets(reported, tmp_path):
    options = {"eval_strategy": "epoch", "save_strategy": "epoch", "eval_on_start": True}
    for epochs, resume in [(2, False), (3, True)]:
        trainer = huggingface_trainer(tmp_path, num_train_epochs=epochs, **options)
        trainer.eval_dataset = {"a": trainings.texts(), "b": trainings.texts(first_label=1)}
        trainer.train(resume_from_checkpoint=resume)
    for name in ("eval_a_loss", "eval_b_loss"):
        assert [step for step, _ in reported(name)] == [1, 2, 3]
        assert reported(name)[-1] == (3, trainings.evaluations(trainer, name)[-1])


def test_huggingface_scores_by_the_first_evaluation_after_training(reported, tmp_path):
    trainer = huggingface_trainer(tmp_path, num_train_epochs=2, logging_strategy="epoch")
    trainer.evaluate()
    trainer.train()
    validation = trainer.evaluate()
    other_data = trainer.evaluate(trainings.texts(first_label=1))
    prediction = trainer.predict(trainings.texts())
    assert reported("loss") == list(enumerate(trainings.evaluations(trainer, "loss"), 1))
    assert reported("eval_loss") == [(None, validation["eval_loss"])]
    assert reported("final_eval_loss") == [(None, other_data["eval_loss"])]
    assert reported("test_loss") == [(None, prediction.metrics["test_loss"])]


def test_keras_counts_from_the_initial_epoch_and_skips_what_is_no_number(reported):
    import keras

    from archsift.callbacks.keras import ArchsiftCallback

    extras = {"note": "1", "each_class": trainings.INPUTS[0]}
    add_extras = keras.callbacks.LambdaCallback(on_epoch_end=lambda _, logs: logs.update(extras))
    options = {"initial_epoch": 2, "epochs": 5, "validation_freq": 2, "verbose": 0}
    _, history = trainings.keras_fit(callbacks=[add_extras, ArchsiftCallback()], **options)
    assert reported("loss") == list(enumerate(history["loss"], 3))
    assert reported("val_loss")[0] == (4, *history["val_loss"])
    assert [step for step, _ in reported("val_loss")] == [4, 5]
    assert reported("note") == reported("each_class") == reported("test_loss") == []


@pytest.mark.parametrize(
    ("training", "metric"),
    [("unchanged_huggingface", "eval_loss"), ("unchanged_keras", "val_loss")],
)
def test_an_unchanged_script_is_scored_by_what_it_prints(training, metric, tmp_path):
    best, _, expected = search(training, metric, tmp_path)
    # Both print about four digits.
    assert best.value == pytest.approx(expected["curve"][-1], rel=5e-4, abs=5e-5)
    assert best.value != pytest.approx(expected["curve"][-2], rel=5e-4, abs=5e-5)


def test_what_keras_prints_for_evaluate_is_read_under_its_own_names(tmp_path):
    _, _, expected = search("keras_then_evaluate", "loss", tmp_path)
    for metric, value in [("val_loss", expected["curve"][-1]), ("loss", expected["test"])]:
        study = archsift.Study.load(tmp_path / "run", metric=metric)
        assert study.best.value == pytest.approx(value, rel=5e-4, abs=5e-5)


def lightning_names():
    import lightning

    model = lightning_module(lightning)
    optimizer = torch.optim.Adam(model.parameters(), 0.05)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 4)
    model.configure_optimizers = lambda: ([optimizer], [schedule])
    # A minimum for the whole training must not hold up a pause.
    trainer = functools.partial(lightning.Trainer, accelerator="cpu", logger=False, min_epochs=4)
    return {"Trainer": trainer, "model": model, "train": loader(), "valid": loader()}


def huggingface_names():
    import transformers

    from archsift.callbacks.huggingface import ArchsiftCallback

    options = {"use_cpu": True, "report_to": "none", "learning_rate": 0.05}
    return {
        "TrainingArguments": functools.partial(transformers.TrainingArguments, **options),
        "Trainer": transformers.Trainer,
        "ArchsiftCallback": ArchsiftCallback,
        "model": trainings.huggingface_model(),
        "train": trainings.texts(),
        "valid": trainings.texts(),
    }


def keras_names():
    import keras

    from archsift.callbacks.keras import ArchsiftCallback

    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input([3]), keras.layers.Dense(1)])
    model.compile(keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(0.05, 4)), "mse")
    data = {"x": trainings.INPUTS.numpy(), "y": trainings.INPUTS.sum(1).numpy()}
    return {"keras": keras, "ArchsiftCallback": ArchsiftCallback, "model": model} | data


def recipes_under(heading):
    page = (Path(__file__).parents[2] / "docs/recipes.md").read_text("utf-8")
    section = page.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return re.findall(r"```python\n(.*?)```", section, re.DOTALL)


@pytest.mark.parametrize(
    ("heading", "names", "metric"),
    [("Hugging Face", huggingface_names, "eval_loss"), ("Keras", keras_names, "val_loss")],
)
def test_the_manuals_recipe_reports_each_epoch(
    heading, names, metric, reported, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (recipe,) = recipes_under(heading)
    exec(recipe, names())
    assert [step for step, _ in reported(metric)] == list(range(1, 11))


@pytest.mark.parametrize(
    ("recipe", "names", "metric"),
    [
        (0, lightning_names, "val_loss"),
        (1, huggingface_names, "eval_loss"),
        (2, keras_names, "val_loss"),
    ],
)
def test_the_manuals_recipe_pauses_and_goes_on_as_if_it_had_not(
    recipe, names, metric, reported, tmp_path, monkeypatch
):
    opening, *recipes = recipes_under("Pausing in these frameworks")
    for folder, step, until in [("whole", 0, 4), ("parts", 0, 1), ("parts", 1, 3), ("parts", 3, 4)]:
        (tmp_path / folder).mkdir(exist_ok=True)
        variables = {"CHECKPOINT": tmp_path / folder, "STEP": step, "UNTIL": until, "STEPS": 4}
        for name, value in variables.items():
            monkeypatch.setenv(f"ARCHSIFT_{name}", str(value))
        torch.manual_seed(0)
        exec(opening + recipes[recipe], names())
    steps, losses = zip(*reported(metric), strict=True)
    assert steps == (1, 2, 3, 4) * 2
    assert len(set(losses[:4])) == 4
    assert losses == pytest.approx([losses[step - 1] for step in steps], rel=1e-5)


def test_lightning_pauses_within_an_epoch(lightning, reported, tmp_path):
    from archsift.callbacks.lightning import ArchsiftCallback

    options = {"max_steps": 12, "val_check_interval": 3, "check_val_every_n_epoch": None}
    for step, until in [(0, 1), (1, 3), (3, 4)]:
        start = tmp_path / f"{step}.ckpt" if step else None
        trainer = fit(lightning, tmp_path, start, callbacks=[ArchsiftCallback(until)], **options)
        trainer.save_checkpoint(tmp_path / f"{until}.ckpt")
        assert trainer.global_step == 3 * until
    assert reported("updates") == [(1, 3), (2, 6), (3, 9), (4, 12)]


def test_huggingface_pauses_within_an_epoch(reported, tmp_path):
    from archsift.callbacks.huggingface import ArchsiftCallback

    options = {"max_steps": 9, "eval_strategy": "steps", "eval_steps": 3}
    for step, until in [(0, 1), (1, 3)]:
        trainer = trainings.huggingface_trainer(tmp_path, [ArchsiftCallback(until)], **options)
        trainer.train(resume_from_checkpoint=step > 0)
        assert trainer.state.global_step == 3 * until
    assert [step for step, _ in reported("eval_loss")] == [1, 2, 3]


def declare(monkeypatch, steps, until=None):
    monkeypatch.setenv("ARCHSIFT_STEPS", str(steps))
    monkeypatch.setenv("ARCHSIFT_UNTIL", str(until or steps))


@pytest.mark.parametrize(
    ("options", "steps", "updates"),
    [
        ({"num_train_epochs": 1, "eval_steps": 2}, 5, [2, 4, 6, 8, 11]),
        ({"num_train_epochs": 1, "eval_steps": 2}, 6, [2, 4, 6, 8, 10, 11]),
        ({"num_train_epochs": 1, "eval_steps": 0.2}, 5, [3, 6, 9, 11]),
        ({"num_train_epochs": 1, "eval_steps": 2}, 1, [11]),
        ({"num_train_epochs": 2, "eval_steps": 11}, 40, [11, 22]),
        ({"num_train_epochs": 2, "eval_steps": 2}, 40, [10, 22]),
        ({"max_steps": 7, "eval_steps": 3}, 2, [3, 7]),
    ],
)
def test_huggingface_counts_what_the_search_calls_a_step(
    options, steps, updates, reported, tmp_path, monkeypatch
):
    declare(monkeypatch, steps)
    trainer = huggingface_trainer(tmp_path, eval_strategy="steps", **options)
    trainer.train_dataset = (trainings.texts() * 3)[: 11 * trainings.BATCH_SIZE]
    trainer.train()
    losses = {
        logs["step"]: logs["eval_loss"] for logs in trainer.state.log_history if "eval_loss" in logs
    }
    assert reported("eval_loss") == [(n, losses[update]) for n, update in enumerate(updates, 1)]


@pytest.mark.parametrize(
    ("options", "steps", "updates"),
    [
        ({"max_epochs": 1, "val_check_interval": 0.25}, 4, [(1, 1), (2, 2), (3, 3), (4, 4)]),
        ({"max_epochs": 2, "val_check_interval": 0.25}, 2, [(1, 4), (2, 8)]),
        ({"max_epochs": 2, "val_check_interval": 0.25}, 40, [(1, 4), (2, 8)]),
        (
            {"max_steps": 7, "val_check_interval": 3, "check_val_every_n_epoch": None},
            2,
            [(1, 3), (2, 6), (None, 7)],
        ),
    ],
)
def test_lightning_counts_what_the_search_calls_a_step(
    options, steps, updates, lightning, reported, tmp_path, monkeypatch
):
    declare(monkeypatch, steps)
    fit(lightning, tmp_path, **options)
    assert reported("updates") == updates


def test_lightning_runs_with_weights_that_have_no_values(lightning, reported, tmp_path):
    module = lightning_module(lightning)
    module.unused = torch.nn.LazyLinear(1)
    lightning_trainer(lightning, tmp_path, max_epochs=2).fit(module, loader(), loader())
    assert reported("updates") == [(1, 4), (2, 8)]


def test_outside_a_search_no_callback_adds_a_validation(lightning, tmp_path):
    from archsift.callbacks.lightning import ArchsiftCallback

    options = {"max_epochs": 3, "check_val_every_n_epoch": 2, "callbacks": [ArchsiftCallback()]}
    assert len(fit(lightning, tmp_path, **options).lightning_module.validations) == 1
    trainer = huggingface_trainer(tmp_path, num_train_epochs=1, eval_strategy="epoch", eval_delay=2)
    trainer.train()
    assert trainings.evaluations(trainer) == []


def test_an_unchanged_script_that_cannot_win_is_stopped(tmp_path):
    def rival(trial):
        for step in range(40, trial.steps + 1, 40):
            trial.report(loss := -trial.config["width"] - step / trial.steps, step)
        return loss

    # More widths than the rival gets through: a space that is used up has nothing to stop for.
    space = archsift.ChoiceSpace({"width": list(range(200))})
    study = archsift.Study(space, "minimize", 0, tmp_path, metric="val_loss", steps=trainings.LONG)
    study.optimize(rival, budget=4)
    script = [sys.executable, trainings.__file__, "long_lightning", "{dir}"]
    study.optimize(script, budget=10, same_task=True, callback=lambda _: study.stop())
    last = study.trials[-1]
    assert last.state == "stopped"
    assert [step for step, _ in last.curve] == list(range(1, last.step + 1))
    assert 0 < last.step < trainings.LONG
