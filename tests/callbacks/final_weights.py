"""Trainings that can pause, and that end with other weights than they last validated.

Each measures the weights that it ends with by itself, and returns that loss and the steps done.
As a script of a search: `final_weights.py NAME`.
"""

import functools
import json
import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import callback_trainings as trainings
import torch
from callback_trainings import INPUTS, loader

STEPS = 6


def in_lightning(checkpoint, step, until, averages=False, **options):
    import lightning

    from archsift.callbacks.lightning import ArchsiftCallback

    class Halving(lightning.Callback):
        def on_train_end(self, trainer, module):
            module.layer.weight.data /= 2

    module = trainings.lightning_module(lightning)
    callbacks = [Halving()] * averages + [ArchsiftCallback(until)] * bool(until)
    options |= {"callbacks": callbacks, "enable_checkpointing": False}
    trainer = trainings.lightning_trainer(lightning, checkpoint, max_epochs=STEPS, **options)
    trainer.fit(module, loader(), loader(), ckpt_path=checkpoint / "last.ckpt" if step else None)
    trainer.save_checkpoint(checkpoint / "last.ckpt")
    return module.layer(INPUTS).square().mean().item(), trainer.global_step / trainings.BATCHES


def in_huggingface(checkpoint, step, until, updates_per_step=trainings.BATCHES, **options):
    from archsift.callbacks.huggingface import ArchsiftCallback

    options = {"num_train_epochs": STEPS, "eval_strategy": "epoch", "save_total_limit": 2} | options
    trainer = trainings.huggingface_trainer(checkpoint, [ArchsiftCallback(until)], **options)
    trainer.eval_dataset = trainings.texts(first_label=1)  # so that training makes it worse
    # A score whose best comes between two saves.
    trainer.compute_metrics = lambda _: {"distance": abs(trainer.state.global_step - 12)}
    trainer.train(resume_from_checkpoint=step > 0)
    trainer.remove_callback(ArchsiftCallback)
    return trainer.evaluate()["eval_loss"], trainer.state.global_step / updates_per_step


def in_keras(checkpoint, step, until, restores=False, use_ema=False, **options):
    import keras

    from archsift.callbacks.keras import ArchsiftCallback

    if step:
        model = keras.saving.load_model(checkpoint / "last.keras")
    else:
        model = keras.Sequential([keras.Input([3]), keras.layers.Dense(1)])
        model.compile(keras.optimizers.SGD(use_ema=use_ema), "mse")
    x, y = INPUTS.numpy(), 9 * INPUTS.sum(1).numpy()
    # Ours comes first, where it would miss what the other restores.
    stopping = keras.callbacks.EarlyStopping(patience=STEPS, restore_best_weights=restores)
    options |= {"callbacks": [ArchsiftCallback(until), stopping], "validation_data": (x, -y)}
    model.fit(x, y, initial_epoch=step, epochs=STEPS, batch_size=4, verbose=0, **options)
    model.save(checkpoint / "last.keras")
    return model.evaluate(x, -y, verbose=0), int(model.optimizer.iterations.numpy()) / 2


def lightning(**options):
    return functools.partial(in_lightning, **options), "val_loss"


def huggingface(**options):
    return functools.partial(in_huggingface, **options), "eval_loss"


def keras(**options):
    return functools.partial(in_keras, **options), "val_loss"


TRAININGS = {
    "lightning_every_fourth_epoch": lightning(check_val_every_n_epoch=4),
    "lightning_within_epochs": lightning(val_check_interval=3),
    "lightning_by_time": lightning(val_check_interval="00:01:00:00"),
    "lightning_averaging": lightning(averages=True),
    "huggingface_restoring": huggingface(save_strategy="epoch", load_best_model_at_end=True),
    "huggingface_best_not_saved": huggingface(
        eval_strategy="steps",
        eval_steps=4,
        save_strategy="steps",
        save_steps=8,
        load_best_model_at_end=True,
        metric_for_best_model="distance",
        greater_is_better=False,
    ),
    "huggingface_delayed": huggingface(eval_delay=4),
    "huggingface_within_epochs": huggingface(eval_strategy="steps", eval_steps=7),
    "huggingface_fewer_epochs": huggingface(
        num_train_epochs=3, eval_strategy="steps", eval_steps=2, eval_delay=5, updates_per_step=2
    ),
    "keras_restoring": keras(restores=True),
    "keras_averaging": keras(use_ema=True),
    "keras_every_fourth_epoch": keras(validation_freq=4),
}


def train(name, seed, folder, checkpoint, step, until=None):
    """Adds a line to the folder's `truth.jsonl`."""
    torch.manual_seed(seed)
    loss, steps_done = TRAININGS[name][0](checkpoint, step, until)
    with (folder / "truth.jsonl").open("a") as file:
        print(json.dumps([steps_done, loss]), file=file)


if __name__ == "__main__":
    seed, folder, checkpoint, step = (
        os.environ[f"ARCHSIFT_{name}"] for name in ("SEED", "DIR", "CHECKPOINT", "STEP")
    )
    train(sys.argv[1], int(seed), Path(folder), Path(checkpoint), int(step))
