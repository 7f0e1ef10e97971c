"""Other ways to a smaller model with no fine-tuning. Each yields models that keep that share."""

import copy
import itertools

import torch
import torch_pruning as tp
from torch import nn
from transformers.pytorch_utils import Conv1D

from archsift.shrinking.closeness import distances, outputs_of
from archsift.shrinking.inputs import cut_short
from archsift.shrinking.surgery import Skipped, twin_of

TAYLOR_BATCHES, MOST_TRIES = 8, 5
IMPORTANCES = {
    "magnitude": tp.importance.GroupMagnitudeImportance,
    "Taylor": tp.importance.GroupTaylorImportance,
}
QUERIES = ("query", "q_lin", "q_proj")
KEYS_AND_VALUES = ("key", "k_lin", "k_proj", "value", "v_lin", "v_proj")


def block_weights(model, stacks):
    return sum(p.numel() for stack in stacks for p in model.get_submodule(stack).parameters())


def whole_layers(task, share):
    """The subset whose output is nearest the original's. Where there are many, found greedily."""
    model = task.model
    blocks = {
        f"{stack}.{index}": sum(p.numel() for p in block.parameters())
        for stack in task.stacks
        for index, block in enumerate(model.get_submodule(stack))
        if getattr(block, "downsample", None) is None
    }
    to_drop = (1 - share) * block_weights(model, task.stacks) - 1

    def without(names):
        smaller = twin_of(model)
        for name in names:
            smaller.set_submodule(name, Skipped(0))
        return smaller

    def nearest(subsets):
        found = distances([without(names) for names in subsets], model, task.batches[:1])
        return subsets[found.index(min(found))]

    if len(set(blocks.values())) == 1 and len(blocks) <= 6:
        count = round((1 - share) * len(blocks))
        yield "whole layers", without(nearest(list(itertools.combinations(blocks, count))))
        return
    dropped = []
    while sum(blocks[name] for name in dropped) < to_drop:
        dropped = nearest([[*dropped, name] for name in blocks if name not in dropped])
    yield "whole layers", without(dropped)


def torch_pruning(task, share):
    """By magnitude and by Taylor importance, evenly and ranked globally, with and without more.

    More is heads in a transformer, and the residual stream in a convolutional network. Its graph
    does not know GPT-2's layers.
    """
    if any(isinstance(module, Conv1D) for module in task.model.modules()):
        return
    model = _with_gradients(task)
    for importance, is_global, more in itertools.product(IMPORTANCES, [False, True], [True, False]):
        ratio = float(1 - share)
        for _ in range(MOST_TRIES):
            smaller = _pruned(model, task, ratio, IMPORTANCES[importance](), is_global, more)
            kept = block_weights(smaller, task.stacks) / block_weights(model, task.stacks)
            if abs(kept - share) < 0.01:
                break
            ratio = min(ratio * (1 - share) / (1 - kept), 0.97)
        if kept < share + 0.01:
            how = f"{importance}, {'global' if is_global else 'even'}{', more' * more}"
            yield f"Torch-Pruning ({how}; keeps {kept:.3f})", smaller


def modelopt(task, share):
    """NVIDIA's FastNAS, which searches by closeness. Its mode for transformers needs Megatron."""
    if not isinstance(task.batches[0], torch.Tensor) or hasattr(task.model, "config"):
        return
    torch.jit.script = lambda function: function  # it calls this, which PyTorch no longer has
    from modelopt.torch.prune import prune

    def closeness(model):
        return -distances([model.eval()], task.model, task.batches[:1])[0]

    in_blocks = block_weights(task.model, task.stacks)
    most = sum(p.numel() for p in task.model.parameters()) - (1 - share) * in_blocks
    config = {"data_loader": task.batches[1:9], "collect_func": lambda batch: batch}
    config |= {"score_func": closeness, "max_iter_data_loader": 8, "verbose": False}
    model, example = copy.deepcopy(task.model), task.batches[0][:1]
    smaller, _ = prune(model, "fastnas", {"params": float(most)}, example, config)
    kept = block_weights(smaller, task.stacks) / in_blocks
    yield f"ModelOpt (keeps {kept:.3f})", smaller.eval()


def _with_gradients(task):
    """With no labels: of the next token, of the model's top class, or of a random projection."""
    model, generator = copy.deepcopy(task.model), torch.Generator().manual_seed(0)
    for batch in task.batches[:TAYLOR_BATCHES]:
        (output,) = outputs_of(model, batch)
        if output.values.ndim == 3 and output.is_logits:
            model(**batch, labels=batch["input_ids"]).loss.backward()
        elif output.is_logits or isinstance(batch, torch.Tensor):
            nn.functional.cross_entropy(output.values, output.values.argmax(1)).backward()
        else:
            output.values.backward(output.random_direction(generator))
    return model


def _pruned(source, task, ratio, importance, is_global, more):
    model = copy.deepcopy(source)
    for own, other in zip(model.parameters(), source.parameters(), strict=True):
        own.grad = torch.zeros_like(own) if other.grad is None else other.grad.clone()
    config = next((m.config for m in model.modules() if hasattr(m, "config")), None)
    inner, heads = set(), {}
    for stack in task.stacks:
        for name, module in model.get_submodule(stack).named_modules():
            if name.endswith(QUERIES + KEYS_AND_VALUES):
                size = config.hidden_size // config.num_attention_heads
                heads |= {module: module.out_features // size} if more else {}
            elif (isinstance(module, nn.Linear) and module.out_features > config.hidden_size) or (
                isinstance(module, nn.Conv2d) and (more or name.endswith("conv1"))
            ):
                inner.add(module)
    layers = [m for m in model.modules() if isinstance(m, nn.Linear | nn.Conv2d | nn.Embedding)]
    pruner = tp.pruner.BasePruner(
        model,
        cut_short(task.batches[0], model),
        importance,
        global_pruning=is_global,
        pruning_ratio=ratio,
        max_pruning_ratio=0.97,
        ignored_layers=[m for m in layers if m not in inner and m not in heads],
        num_heads=heads,
        prune_num_heads=True,
        prune_head_dims=False,
        head_pruning_ratio=ratio,
        forward_fn=lambda model, batch: outputs_of(model, batch)[0].values,
    )
    pruner.step()
    model.zero_grad()
    return model
