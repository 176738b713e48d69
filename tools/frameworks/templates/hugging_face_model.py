"""Builds the model and its samples as gradtwin simulated them."""

import argparse
import json
import os
import re
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers

# Yours to choose: a Hugging Face id or a folder. Without one, config.json gets random weights.
WEIGHTS = ""

# The predicted time and memory rest on everything below.
os.environ.setdefault("PYTORCH_ALLOC_CONF", "expandable_segments:True")

SEQUENCE = 2048
DOCUMENT_LENGTH = 0
PRECISION = "bfloat16"
MASTER_WEIGHTS = True
FROZEN_BITS = 0
LORA = False
SPARE_CASTS = False
ATTENTION = "sdpa"
EXPERTS = ""
RECOMPUTED_LAYERS = 0
OFFLOAD_ACTIVATIONS = False
CHUNKED_LOSS = False

HERE = Path(__file__).parent
CHUNKS = 8
IGNORED = -100


def command_line() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser()
    parser.add_argument("--model", default=WEIGHTS, help="a Hugging Face id, or a folder")
    parser.add_argument("--data", type=Path, help='JSON lines, each with a "text"')
    parser.add_argument("--checkpoints", type=Path, default=Path("checkpoints"))
    return parser


def attention_of(config: Any) -> str:
    """SDPA cannot cap scores, add sinks or skip other documents, and PyTorch's other kernel can."""
    suits = transformers.MODEL_FOR_CAUSAL_LM_MAPPING[type(config)]._supports_sdpa
    if ATTENTION != "sdpa" or (suits and not DOCUMENT_LENGTH):
        return ATTENTION
    return "flex_attention" if torch.cuda.is_available() else "eager"  # no backward pass on CPUs


def quantization() -> Any:
    dtype = getattr(torch, PRECISION)
    if FROZEN_BITS == 8:
        return transformers.BitsAndBytesConfig(load_in_8bit=True)
    return transformers.BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype=dtype,
        bnb_4bit_quant_storage=dtype,  # FSDP shards nothing else
    )


def load(weights: str, dtype: Any) -> Any:
    maker = transformers.AutoModelForCausalLM
    config = transformers.AutoConfig.from_pretrained(weights or HERE)
    options = {"dtype": dtype, "attn_implementation": attention_of(config.get_text_config())}
    options |= {"experts_implementation": EXPERTS} if EXPERTS else {}
    if not weights:
        config = config.get_text_config()
        vars(config).pop("quantization_config", None)
        torch.manual_seed(0)
        model = maker.from_config(config, **options)
        if not FROZEN_BITS:
            return model
        with tempfile.TemporaryDirectory() as folder:  # weights are quantised as they are read
            model.save_pretrained(folder)
            return load(folder, dtype)
    if FROZEN_BITS and not hasattr(config, "quantization_config"):
        gpu = int(os.environ.get("LOCAL_RANK", "0"))
        place = gpu if torch.cuda.is_available() else "cpu"
        options |= {"quantization_config": quantization(), "device_map": {"": place}}
    return maker.from_pretrained(weights, use_kernels=False, **options)  # none from the hub


class ChunkedLoss(torch.autograd.Function):  # type: ignore[misc]
    """The head and the loss, forward and backward, on an eighth of the tokens at a time."""

    @staticmethod
    def forward(ctx: Any, hidden: Any, weight: Any, labels: Any, loss_of: Any) -> Any:
        narrow = weight.to(getattr(torch, PRECISION))
        ctx.gradients = [torch.empty_like(hidden), None]
        if ctx.needs_input_grad[1]:
            ctx.gradients[1] = torch.zeros_like(narrow)
        total = hidden.new_zeros((), dtype=torch.float32)
        for rows, words, gradient in zip(
            *(whole.chunk(CHUNKS) for whole in (hidden, labels, ctx.gradients[0])), strict=True
        ):
            rows = rows.to(narrow.dtype)
            with torch.enable_grad():
                logits = (rows @ narrow.T).detach().requires_grad_()
                loss = loss_of(logits, words)
            # Scaled down only later, since small values would vanish in fp16.
            (logits,) = torch.autograd.grad(loss, logits)
            total += loss
            gradient.copy_(logits @ narrow)
            if ctx.needs_input_grad[1]:
                ctx.gradients[1].addmm_(logits.T, rows)
        return total

    @staticmethod
    def backward(ctx: Any, factor: Any) -> Any:
        gradients, ctx.gradients = ctx.gradients, None
        return *(None if each is None else each.mul_(factor) for each in gradients), None, None


def chunk_loss(outer: Any, model: Any) -> None:
    """The head then gives the loss, and `logits` mean nothing. `outer` is what is called."""
    head, config = model.get_output_embeddings(), model.config.get_text_config()
    scale = getattr(config, "logit_scale", 1) / getattr(config, "logits_scaling", 1)
    cap = getattr(config, "final_logit_softcapping", None)
    call: dict[str, Any] = {}

    def loss_of(logits: Any, words: Any) -> Any:
        logits = logits if scale == 1 else logits * scale
        logits = torch.tanh(logits / cap) * cap if cap else logits
        return torch.nn.functional.cross_entropy(logits.float(), words, reduction="sum")

    def forward(hidden: Any) -> Any:
        if call.get("labels") is None:
            return torch.nn.functional.linear(hidden, head.weight)
        words = torch.nn.functional.pad(call["labels"][:, 1:], (0, 1), value=IGNORED).flatten()
        count = call.get("num_items_in_batch")
        total = ChunkedLoss.apply(hidden.flatten(0, 1), head.weight, words, loss_of)
        call["loss"] = total / ((words != IGNORED).sum() if count is None else count)
        return call["loss"]

    def note_call(_: Any, __: Any, named: dict[str, Any]) -> None:
        call.update({key: named.get(key) for key in ("labels", "num_items_in_batch")})

    head.forward = forward
    model.loss_function = lambda *_, **__: call.pop("loss")
    outer.register_forward_pre_hook(note_call, with_kwargs=True)


def layers_of(model: Any) -> list[Any]:
    kind = transformers.modeling_layers.GradientCheckpointingLayer
    return [module for module in model.get_decoder().modules() if isinstance(module, kind)]


def build(weights: str, dtype: Any) -> Any:
    model = load(weights, dtype)
    model.config.use_cache = False
    if RECOMPUTED_LAYERS:
        model.activation_checkpointing_enable(offload=OFFLOAD_ACTIVATIONS)
        for layer in layers_of(model)[RECOMPUTED_LAYERS:]:
            layer.gradient_checkpointing = False
    if not LORA:
        outer = model
    else:
        import peft

        settings = peft.LoraConfig(**json.loads((HERE / "peft.json").read_text()))
        if EXPERTS:  # PEFT would take a pattern with "up_proj" to mean the routed experts' too
            pattern, modules = settings.target_modules, model.named_modules()
            settings.target_modules = {name for name, _ in modules if re.fullmatch(pattern, name)}
        outer = peft.get_peft_model(model, settings, autocast_adapter_dtype=MASTER_WEIGHTS)
        for module in outer.modules() if SPARE_CASTS else ():
            if isinstance(module, peft.tuners.lora.LoraLayer):
                module.cast_input_dtype_enabled = False
    if CHUNKED_LOSS:
        chunk_loss(outer, model)
    return outer


class Samples(torch.utils.data.Dataset):  # type: ignore[misc]
    """The documents of `data` end to end, cut into sequences; or else `count` random ones."""

    def __init__(self, weights: str, data: Path | None, vocabulary: int, count: int) -> None:
        self.vocabulary, self.count = vocabulary, count
        if data:
            tokenizer = transformers.AutoTokenizer.from_pretrained(weights or HERE)
            with data.open(encoding="utf-8-sig") as lines:
                texts = (json.loads(line)["text"] for line in lines if line.strip())
                documents = [[*tokenizer(text).input_ids, tokenizer.eos_token_id] for text in texts]
            self.tokens = torch.cat([torch.tensor(document) for document in documents])
            self.positions = torch.cat([torch.arange(len(document)) for document in documents])
            self.count = len(self.tokens) // SEQUENCE
            if self.count == 0:
                raise SystemExit(f"{data} has fewer than {SEQUENCE} tokens")
        self.is_random = data is None

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> dict[str, Any]:
        if self.is_random:
            generator = torch.Generator().manual_seed(index)
            tokens = torch.randint(self.vocabulary, (SEQUENCE,), generator=generator)
            positions = torch.arange(SEQUENCE) % (DOCUMENT_LENGTH or SEQUENCE)
        else:
            span = slice(index * SEQUENCE, (index + 1) * SEQUENCE)
            tokens, positions = self.tokens[span], self.positions[span]
        if not DOCUMENT_LENGTH:
            return {"input_ids": tokens, "labels": tokens}
        labels = tokens.masked_fill(positions == 0, IGNORED)
        return {"input_ids": tokens, "labels": labels, "position_ids": positions}
