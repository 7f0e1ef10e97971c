"""Small random models of each family, with inputs, and the kinds of part that each should have."""

import timm
import torch
import transformers as hf
from torch import nn

WIDE = {"vocab_size": 64, "hidden_size": 24, "intermediate_size": 48, "num_hidden_layers": 3}


def tokens(count=8):
    for _ in range(count):
        mask = torch.arange(12) < torch.randint(6, 13, (8, 1))
        yield {"input_ids": torch.randint(3, 64, (8, 12)), "attention_mask": mask.long()}


def images(count=6, size=16):
    return torch.randn(count * 8, 3, size, size).split(8)


def bert():
    return hf.BertModel(hf.BertConfig(**WIDE, num_attention_heads=4)), list(tokens())


def gpt2():
    ends = {"bos_token_id": 1, "eos_token_id": 1, "initializer_range": 0.1}
    config = hf.GPT2Config(vocab_size=64, n_embd=24, n_layer=3, n_head=4, n_positions=32, **ends)
    return hf.GPT2LMHeadModel(config), list(tokens())


def llama():
    heads = {"num_attention_heads": 6, "num_key_value_heads": 3, "initializer_range": 0.1}
    return hf.LlamaForCausalLM(hf.LlamaConfig(**WIDE, **heads)), list(tokens())


def t5():
    config = hf.T5Config(vocab_size=64, d_model=16, d_kv=4, d_ff=32, num_layers=2, num_heads=4)
    batches = [batch | {"decoder_input_ids": batch["input_ids"]} for batch in tokens()]
    return hf.T5ForConditionalGeneration(config), batches


def vit():
    sizes = {"img_size": 16, "patch_size": 4, "embed_dim": 24, "depth": 3, "num_heads": 3}
    return timm.models.VisionTransformer(**sizes, num_classes=5), images()


def resnet():
    sizes = {"channels": (8, 16, 16, 16), "num_classes": 5, "zero_init_last": False}
    return timm.models.ResNet(timm.models.resnet.BasicBlock, (2, 2, 1, 1), **sizes), images(
        24, size=32
    )


class Inverted(nn.Module):
    """A depthwise convolution, with squeeze and excitation."""

    def __init__(self):
        super().__init__()
        depthwise = nn.Conv2d(16, 16, 3, padding=1, groups=16)
        self.wide = nn.Sequential(nn.Conv2d(8, 16, 1), nn.ReLU6(), depthwise, nn.BatchNorm2d(16))
        self.gate = nn.Sequential(nn.Conv2d(16, 4, 1), nn.ReLU(), nn.Conv2d(4, 16, 1), nn.Sigmoid())
        self.narrow = nn.Conv2d(16, 8, 1)

    def forward(self, x):
        wide = self.wide(x)
        return x + self.narrow(wide * self.gate(wide.mean((2, 3), keepdim=True)))


def mobile():
    stem = nn.Conv2d(3, 8, 3, stride=4, padding=1)
    return nn.Sequential(stem, Inverted(), Inverted(), nn.Flatten(), nn.Linear(128, 5)), images()


def encoder():
    layer = nn.TransformerEncoderLayer(16, 4, 32, batch_first=True)
    batches = [(x, None, torch.rand(8, 10) < 0.1) for x in torch.randn(48, 10, 16).split(8)]
    return nn.TransformerEncoder(layer, 3, enable_nested_tensor=False), batches


class Pooled(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, ids, mask):
        return (self.inner(ids, mask).last_hidden_state * mask[..., None]).sum(1)


def wrapped():
    model, batches = bert()
    return Pooled(model), [list(batch.values()) for batch in batches]


FAMILIES = {
    bert: {"heads", "neurons", "kept"},
    gpt2: {"heads", "neurons", "kept"},
    llama: {"heads", "neurons", "kept"},
    t5: {"heads", "neurons", "kept"},
    vit: {"heads", "neurons", "kept"},
    resnet: {"channels", "kept"},
    mobile: {"channels", "kept"},
    encoder: {"heads", "neurons", "kept"},
    wrapped: {"heads", "neurons", "kept"},
}


def make(family):
    torch.manual_seed(0)
    model, batches = family()
    return model.eval(), batches
