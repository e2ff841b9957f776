"""A causal language model and its tokenizer, from a folder or from Hugging Face. None of their code is run."""

import importlib.util
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from seqtheory.core.errors import InputError

FILES = ["model*.safetensors", "*.json", "*.txt", "*.model"]  # The weights, and what configures them and the tokenizer.
LOCAL = {"local_files_only": True, "trust_remote_code": False}
MAX_ENTRIES = 2**30  # Of all attention matrices: 4 GiB, and as much again for those that replace them.
LEAST_TOKENS = 16  # On fewer, a handful of states is exact for every head.
MOST_CHARACTERS = 256  # To a token: a generous limit, so that a long file is not tokenised whole.


def load(name: str, text: str, tokens: int) -> tuple[Any, Any]:
    """The model, in float32 on the CPU, and the text's first tokens as a tensor (1, at most `tokens`)."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # Hugging Face reads it on import.
    if importlib.util.find_spec("transformers") is None:
        raise InputError("This needs the transformers library. Install it with: pip install 'seqtheory[attention]'")
    import torch
    import transformers

    with _loading(name):
        config = transformers.AutoConfig.from_pretrained(_folder(name, ["config.json"]), **LOCAL)
        _require_suitable(name, config, tokens)
        folder = _folder(name, FILES)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **LOCAL)
        ids = tokenizer(text[: MOST_CHARACTERS * tokens], verbose=False).input_ids[:tokens]
        if len(ids) < LEAST_TOKENS:
            raise InputError(
                f"The tokenizer of {name} finds {len(ids)} tokens in the text; give {LEAST_TOKENS} or more."
            )
        # A config may name kernels on the Hub for its attention or its experts, and those are code.
        plain = {"attn_implementation": "eager", "experts_implementation": "eager"}
        model, report = transformers.AutoModelForCausalLM.from_pretrained(
            folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **plain, **LOCAL
        )
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"{name} lacks {len(missing)} weights of a causal language model, such as {missing[0]}.")
    return model.eval(), torch.tensor([ids])


def _folder(name: str, files: list[str]) -> Path:
    """The folder itself, or the one in Hugging Face's cache, with those files."""
    import huggingface_hub

    folder = Path(name).expanduser()
    if not folder.is_dir():
        if folder.exists() or not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name):
            raise InputError(f"{name} is neither a folder nor a name such as distilbert/distilgpt2.")
        options: dict[str, Any] = {"allow_patterns": files, "ignore_patterns": "*/*", "max_workers": 1}
        folder = Path(huggingface_hub.snapshot_download(name, **options))
    if not (folder / "config.json").is_file():
        raise InputError(f"{name} has no config.json. Give a model as transformers' save_pretrained writes it.")
    return folder


def _require_suitable(name: str, config: Any, tokens: int) -> None:
    """Refuse what the config already shows, before any weights are fetched."""
    import transformers

    kind, own = type(config), config.get_text_config()
    is_encoder = kind in transformers.MODEL_FOR_MASKED_LM_MAPPING and not getattr(config, "is_decoder", False)
    if is_encoder or config.is_encoder_decoder or kind not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        raise InputError(
            f"{name} is of the type {config.model_type}, which is no causal language model. "
            "Only attention that never looks ahead can become a recurrence."
        )
    if getattr(config, "quantization_config", None):
        raise InputError(f"{name} is quantised. Give the model with its floating-point weights.")
    longest = getattr(own, "max_position_embeddings", None) or tokens
    if 0 < longest < tokens:
        raise InputError(f"tokens={tokens}: {name} takes at most {longest}.")
    heads = getattr(own, "num_hidden_layers", 1) * getattr(own, "num_attention_heads", 1)
    if heads * tokens**2 > MAX_ENTRIES:
        most = int((MAX_ENTRIES / heads) ** 0.5)
        raise InputError(f"tokens={tokens}: the matrices of {heads} heads would not fit. Give at most {most}.")


@contextmanager
def _loading(name: str) -> Iterator[None]:
    """Turn whatever the libraries raise on a missing, foreign or damaged model into an InputError."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if "trust_remote_code" in str(error):
            raise InputError(f"{name} needs code of its own, and seqtheory never runs that.") from error
        cause = " ".join(str(error).split("\n\n")[0].split())
        raise InputError(f"{name} cannot be loaded from safetensors and a tokenizer's files: {cause}") from error
