"""Tiny trainings in each framework. As a script: `callback_trainings.py FUNCTION FOLDER`.

Each returns what the framework itself computed, which the script saves as `expected.json`.
"""

import json
import os
import sys
from pathlib import Path

os.environ.update(
    KERAS_BACKEND="torch",
    HF_HUB_OFFLINE="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    MASTER_ADDR="127.0.0.1",
    GLOO_SOCKET_IFNAME="lo0" if sys.platform == "darwin" else "lo",
)

import torch

BATCHES = 4
BATCH_SIZE = 2
LONG = 2000
INPUTS = torch.rand(BATCHES * BATCH_SIZE, 3, generator=torch.Generator().manual_seed(0))


def loader(scale=1):
    return torch.utils.data.DataLoader(INPUTS * scale, batch_size=BATCH_SIZE)


def lightning_module(package):
    class Module(package.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(3, 1)
            self.validations = []

        def training_step(self, batch, index):
            loss = self.layer(batch).square().mean()
            self.log("loss", loss)
            return loss

        def on_train_epoch_end(self):
            self.log("epochs_done", self.current_epoch + 1.0)

        def validation_step(self, batch, index):
            self.log("val_loss", self.layer(batch).square().mean(), sync_dist=True)
            self.log("updates", float(self.global_step), sync_dist=True)
            self.log("mean_rank", float(self.global_rank), sync_dist=True)

        test_step = validation_step

        def on_validation_end(self):
            if not self.trainer.sanity_checking:
                self.validations.append(self.trainer.callback_metrics["val_loss"].item())

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.05)

    return Module()


def lightning_trainer(package, folder, **options):
    defaults = {"accelerator": "cpu", "logger": False, "default_root_dir": folder}
    return package.Trainer(**defaults | options)


def unchanged_lightning(folder):
    import lightning

    module = lightning_module(lightning)
    trainer = lightning_trainer(lightning, folder, max_epochs=3)
    trainer.validate(module, loader())
    trainer.fit(module, loader(), loader())
    [test] = lightning_trainer(lightning, folder).test(module, loader(scale=3))
    return {"curve": module.validations[1:], "test": test["val_loss"]}


def long_lightning(folder):
    import lightning

    trainer = lightning_trainer(lightning, folder, max_epochs=LONG, enable_checkpointing=False)
    trainer.fit(lightning_module(lightning), loader(), loader())


def two_lightning_processes(folder):
    import pytorch_lightning

    module = lightning_module(pytorch_lightning)
    trainer = lightning_trainer(pytorch_lightning, folder, max_epochs=2, devices=2, strategy="ddp")
    trainer.fit(module, loader(), loader())
    return {"curve": module.validations} if trainer.is_global_zero else None


def huggingface_model():
    import transformers

    config = transformers.BertConfig(
        vocab_size=10,
        hidden_size=4,
        num_hidden_layers=1,
        num_attention_heads=1,
        intermediate_size=4,
    )
    return transformers.BertForSequenceClassification(config)


def huggingface_trainer(folder, callbacks=(), **options):
    import transformers

    arguments = transformers.TrainingArguments(
        folder,
        use_cpu=True,
        report_to="none",
        learning_rate=0.05,
        per_device_train_batch_size=BATCH_SIZE,
        **{"save_strategy": "no"} | options,
    )
    data = {"train_dataset": texts(), "eval_dataset": texts()}
    return transformers.Trainer(huggingface_model(), arguments, callbacks=list(callbacks), **data)


def texts(first_label=0):
    labels = [(first_label + (row > 1)) % 2 for row in range(len(INPUTS))]
    return [{"input_ids": [row, 1], "labels": label} for row, label in enumerate(labels)]


def evaluations(trainer, name="eval_loss"):
    return [logs[name] for logs in trainer.state.log_history if name in logs]


def unchanged_huggingface(folder):
    trainer = huggingface_trainer(folder, num_train_epochs=3, eval_strategy="epoch")
    trainer.train()
    return {"curve": evaluations(trainer)}


def huggingface_with_callback(folder):
    from archsift.callbacks.huggingface import ArchsiftCallback

    options = {"num_train_epochs": 3, "eval_strategy": "epoch", "eval_on_start": True}
    trainer = huggingface_trainer(folder, [ArchsiftCallback()], **options)
    trainer.train()
    curve = evaluations(trainer)[1:]
    return {"curve": curve, "test": trainer.evaluate(texts(first_label=1))["eval_loss"]}


def keras_fit(**options):
    import keras

    model = keras.Sequential([keras.Input([3]), keras.layers.Dense(1)])
    model.compile(optimizer="sgd", loss="mse")
    defaults = {"epochs": 3, "batch_size": BATCH_SIZE, "validation_split": 0.25}
    history = model.fit(INPUTS.numpy(), INPUTS.sum(1).numpy(), **defaults | options)
    return model, history.history


def unchanged_keras(folder):
    _, history = keras_fit()
    return {"curve": history["val_loss"]}


def keras_then_evaluate(folder):
    model, history = keras_fit()
    test = model.evaluate(INPUTS.numpy(), -INPUTS.sum(1).numpy())
    return {"curve": history["val_loss"], "test": test}


def keras_with_callback(folder):
    from archsift.callbacks.keras import ArchsiftCallback

    callbacks = [ArchsiftCallback()]
    model, history = keras_fit(callbacks=callbacks)
    test = model.evaluate(INPUTS.numpy(), -INPUTS.sum(1).numpy(), callbacks=callbacks)
    return {"curve": history["val_loss"], "test": test}


if __name__ == "__main__":
    training, folder = sys.argv[1:]
    if expected := globals()[training](folder):
        Path(folder, "expected.json").write_text(json.dumps(expected))
