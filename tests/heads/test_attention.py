import json
import shutil
import socket
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tokenizers
import torch
import transformers

import seqtheory as st
from seqtheory.heads.attention import attention
from seqtheory.heads.brackets import Plan, bracket
from seqtheory.heads.loading import load
from seqtheory.heads.substitution import Reading

TEXT = "the cat sat on the mat and the dog sat on the cat and the mat sat on a dog on a mat on a cat"
SIZES = {"vocab_size": 16, "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "initializer_range": 0.5}
GROUPED = SIZES | {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 4, "max_position_embeddings": 256}


def saved(folder, kind, **settings):
    """A random model of a type, with a tokenizer of the text's words."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **settings, pad_token_id=0, bos_token_id=0, eos_token_id=0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    words = {word: index for index, word in enumerate(["?", *sorted(set(TEXT.split()))])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, unk_token="?"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("models") / "tiny", "mistral", **GROUPED, sliding_window=12)


@pytest.fixture
def offline(monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *args, **kwargs: pytest.fail("a folder needs no network"))


def require_own_attention(folder):
    """The matrices are transformers' own, and putting them back changes nothing."""
    reading = Reading(*load(folder, TEXT, 24))
    plain = transformers.AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
    expected = plain(reading.ids, labels=reading.ids, output_attentions=True)
    assert reading.loss == pytest.approx(expected.loss.item(), rel=1e-5)
    for A, own in zip(reading.attention.values(), expected.attentions, strict=True):
        assert pytest.approx(own[0].detach().numpy(), abs=1e-5) == A
    assert reading.change(reading.attention) == pytest.approx((0, 0, 0), abs=1e-6)
    return reading, plain


def test_grouped_queries_and_a_window_are_read_and_replaced(model):
    reading, plain = require_own_attention(model)
    assert reading.attention[0].shape == (4, 24, 24)
    assert not np.tril(reading.attention[0], -12).any()

    # Halving one head's matrix is halving its columns of the output projection.
    change = reading.change({0: reading.attention[0] * np.float32([1, 0.5, 1, 1])[:, None, None]})
    with torch.no_grad():
        plain.model.layers[0].self_attn.o_proj.weight[:, 4:8] /= 2
        after = plain(reading.ids, labels=reading.ids)
    logs = after.logits[0, :-1].log_softmax(1)
    divergence = torch.nn.functional.kl_div(logs, reading.predictions, reduction="batchmean", log_target=True)
    assert change.loss_change == pytest.approx(after.loss.item() - reading.loss, abs=1e-5)
    assert change.divergence == pytest.approx(divergence.item(), rel=1e-3)


def test_layers_are_ranked_and_tried(model, offline):
    found = attention(model, TEXT, states=2, ladder=[1, 4], error=0.2)
    assert (found.model, found.tokens, len(found.needs)) == ("tiny", 26, 8)
    assert (found.table.lower <= found.table.error).all()
    assert found.layers.error.is_monotonic_decreasing
    rows = found.table[found.table.states == 2]
    assert found.layers.error[0] == pytest.approx(np.sqrt(np.mean(rows[rows.layer == found.ranking[0]].error ** 2)))
    steps = found.replacements.set_index(["order", "replaced"])
    assert steps.layers["ranking", 1] == str(found.ranking[-1])
    assert steps.loss_change["reverse", 1] == found.layers.loss_change[0]
    found.needs["at_least"] = [1, 1, 2, 2, 2, 3, 3, 5]
    found.needs["suffices"] = pd.array([1, 2, 2, 3, None, 3, 4, None], "Int64")
    assert "suffices for 3 of them, is proven too small for 3, and is undecided for 2" in str(found)
    assert "no trained layers" in str(found)
    assert "not causal" in str(found)


def test_an_exact_state_leaves_the_loss_alone(model):
    found = attention(model, TEXT, states=11, ladder=[], effort="fast", error=0.9)  # The window, less its diagonal.
    assert found.replacements.loss_change.abs().max() < 1e-5


def test_the_states_needed_are_those_of_known_heads():
    stack = np.stack([np.eye(24), np.zeros((24, 24)), *(np.eye(24, k=-lag) for lag in (1, 3, 6))])
    heads = bracket(stack, Plan([1, 4], 1, 0.01, "standard"))
    assert [head.at_least(0.01) for head in heads] == [0, 0, 1, 3, 6]
    assert [head.suffices(0.01) for head in heads] == [0, 0, 1, 3, None]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "bert"}, "no causal language model"),
        ({"model_type": "t5"}, "no causal language model"),
        ({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}, "never runs"),
        ({"quantization_config": {"quant_method": "gptq"}}, "quantised"),
        ({"max_position_embeddings": 20}, "takes at most 20"),
        ({"num_hidden_layers": 3}, "lacks 9 weights"),
    ],
)
def test_an_unfit_model_is_refused(model, tmp_path, offline, changes, message):
    folder = Path(shutil.copytree(model, tmp_path / "changed"))
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))
    with pytest.raises(st.InputError, match=message):
        attention(folder, TEXT)
    assert not (tmp_path / "ran").exists()


def test_pickled_weights_are_refused(model, tmp_path, offline):
    folder = Path(shutil.copytree(model, tmp_path / "pickled"))
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(st.InputError, match=r"no file named model\.safetensors"):
        attention(folder, TEXT)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "text=FILE"),
        (["text=none.txt"], "no such file"),
        (["text=short.txt"], "finds 2 tokens"),
        (["text=short.txt", "error=0"], "error=0"),
        (["text=short.txt", "ladder=[2,x]"], "ladder"),
        (["text=short.txt", "state=4"], "Did you mean 'states'"),
        (["text=short.txt", "out=."], "was not written by seqtheory"),
    ],
)
def test_bad_settings_are_refused(model, cli, tmp_path, words, message):
    (tmp_path / "short.txt").write_text("the cat")
    (tmp_path / "heads.csv").write_text("mine")
    run = cli("attention", model, *words)
    assert run.status == 2
    assert message in run.err


@pytest.mark.slow
def test_the_command_writes_its_page(model, cli, tmp_path, offline):
    (tmp_path / "text.txt").write_text(TEXT, "utf-16")
    run = cli("attention", model, "text=text.txt", "states=2", "ladder=[1,4]", "error=1e-1")
    assert run.status == 0
    assert "On 26 tokens" in run.out
    folder = tmp_path / "runs/attention_tiny"
    assert len(pd.read_csv(folder / "needs.csv")) == 8
    assert len(list(folder.glob("figures/*.png"))) == 3
    page = (folder / "attention.html").read_text()
    assert "no trained layers" in page
    assert model not in page


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("llama", GROUPED),
        ("gemma2", GROUPED | {"sliding_window": 8, "attn_logit_softcapping": 0.5}),
        ("gpt_oss", GROUPED | {"sliding_window": 8, "num_local_experts": 2, "num_experts_per_tok": 1}),
        ("gpt_neox", SIZES | {"num_attention_heads": 2}),
        ("qwen3", GROUPED),
    ],
)
def test_other_types_are_read(tmp_path, kind, settings):
    require_own_attention(saved(tmp_path, kind, **settings))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["mamba", "bloom"])
def test_a_model_without_readable_heads_is_refused(tmp_path, kind):
    with pytest.raises(st.InputError, match="no attention heads"):
        attention(saved(tmp_path, kind, vocab_size=16, hidden_size=16, num_hidden_layers=1), TEXT)


@pytest.mark.slow
def test_distilgpt2_is_bracketed_closely():
    text = Path(__file__).parents[2] / "scripts/benchmarks/attention_text.txt"
    found = attention("distilbert/distilgpt2", text, tokens=64, states=2, ladder=[8])
    rows = found.table[found.table.states.isin([2, 8])]
    assert len(rows) == 2 * 72
    assert (rows.lower <= rows.error).all()
    assert (rows.error / rows.lower).median() < 1.3
    assert found.replacements.divergence.min() > 0
