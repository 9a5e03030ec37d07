"""The released `transformers` generates text with a real model, on kernels that khub provides.

The kernels are plain Torch with the interfaces of the real ones, since there is no GPU.
"""

import json

import pytest

from support.builds import release_files
from support.real_model import EINOPS

pytestmark = pytest.mark.full

FLASH_ATTN = """
import torch
from torch.nn.functional import scaled_dot_product_attention
CALLS = []

def _attend(q, k, v, scale, causal):
    mask = torch.ones(q.shape[-3], k.shape[-3], dtype=torch.bool).tril(k.shape[-3] - q.shape[-3])
    q, k, v = (each.transpose(-3, -2) for each in (q, k, v))
    out = scaled_dot_product_attention(
        q, k, v, mask if causal else None, scale=scale, enable_gqa=True
    )
    return out.transpose(-3, -2)

def flash_attn_func(q, k, v, dropout_p=0.0, softmax_scale=None, causal=False):
    CALLS.append("dense")
    return _attend(q, k, v, softmax_scale, causal)

def flash_attn_varlen_func(q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q=None,
                           max_seqlen_k=None, dropout_p=0.0, softmax_scale=None, causal=False):
    CALLS.append("varlen")
    of_q, of_k = cu_seqlens_q.diff().tolist(), cu_seqlens_k.diff().tolist()
    parts = zip(q.split(of_q), k.split(of_k), v.split(of_k))
    return torch.cat([_attend(*part, softmax_scale, causal) for part in parts])

flash_attn_with_kvcache = None
"""
# As in the real kernel, it imports einops, which the metadata does not list.
BERT_PADDING = """
import torch
from einops import rearrange

def unpad_input(states, mask, unused_mask=None):
    lengths = mask.sum(-1, dtype=torch.int32)
    indices = mask.flatten().nonzero().flatten()
    ends = torch.nn.functional.pad(lengths.cumsum(0, dtype=torch.int32), (1, 0))
    return rearrange(states, "b s ... -> (b s) ...")[indices], indices, ends, max(lengths), lengths

def pad_input(states, indices, batch, length):
    padded = states.new_zeros(batch * length, *states.shape[1:])
    padded[indices] = states
    return rearrange(padded, "(b s) ... -> b s ...", b=batch)
"""
RMS_NORM = """
import torch
CALLS = []

class RMSNorm(torch.nn.Module):
    def forward(self, states):
        CALLS.append("norm")
        scale = torch.rsqrt(states.pow(2).mean(-1, keepdim=True) + self.variance_epsilon)
        return self.weight * states * scale
"""
GENERATE = """
import json, sys, torch, transformers

def generate(**options):
    tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1], padding_side="left")
    model = transformers.AutoModelForCausalLM.from_pretrained(
        sys.argv[1], dtype=torch.float32, **options
    )
    prompts = ["The capital of France is", "One, two, three, four, five,"]
    inputs = tokenizer(prompts, padding=True, return_tensors="pt")
    tokens = model.generate(**inputs, max_new_tokens=2, do_sample=False)
    return tokenizer.batch_decode(tokens[:, -2:])
"""


@pytest.fixture
def venv(khub, plain_hub, environments):
    files = {"__init__.py": FLASH_ATTN, "bert_padding.py": BERT_PADDING}
    # Version 4 is the one that transformers asks for.
    for version in (4, 5):
        release = release_files("flash-attn2", ["torch-cpu"], version, files=files)
        plain_hub.add("kernels-community/flash-attn2", release, f"v{version}")
    venv = environments.real("torch", "kernels", "transformers")
    khub.use_hub(plain_hub.url).env.update(venv.variables)
    return venv


def generated(result):
    """The calls that the kernels counted, after a check of the text."""
    (france, numbers), calls = json.loads(result.out)
    assert "Paris" in france and "six" in numbers
    return set(calls)


def test_the_alias_serves_flash_attention_2_once_einops_is_there(khub, venv, real_model):
    # Only the check for a GPU is faked.
    program = f"""
from transformers.utils import import_utils
import_utils.is_torch_cuda_available = lambda: True
import_utils.is_flash_attn_2_available.cache_clear()
assert import_utils.is_flash_attn_2_available()
import_utils.is_torch_cuda_available = lambda: False
{GENERATE}
import flash_attn
print(json.dumps([generate(attn_implementation="flash_attention_2"), flash_attn.CALLS]))
"""
    assert "missing: einops" in khub("install", "flash-attn", "--alias").err
    assert "einops" in venv.try_run("import flash_attn.bert_padding").stderr

    (venv.site / "einops.pth").write_text(str(EINOPS))
    assert "einops" not in khub("install", "flash-attn", "--alias").err
    assert generated(khub.run(venv.python, "-c", program, real_model)) == {"varlen"}


def test_what_record_locked_runs_strictly_and_other_layers_stay_plain(
    khub, plain_hub, venv, real_model
):
    files = {"__init__.py": "from . import layers", "layers.py": RMS_NORM}
    plain_hub.add("acme/norm", release_files("norm", ["torch-cpu"], files=files))
    program = f"""{GENERATE}
import kernels
kernels.register_kernel_mapping({{
    "RMSNorm": {{"cpu": kernels.LayerRepository("acme/norm", layer_name="RMSNorm", version=1)}},
    "SiLU": {{"cpu": kernels.LayerRepository("acme/absent", layer_name="Silu", version=1)}},
}} if sys.argv[2:] else {{}})
text = generate(attn_implementation="kernels-community/flash-attn2", use_kernels=True)
calls = kernels.get_kernel("kernels-community/flash-attn2", version=4).CALLS
if sys.argv[2:]:
    calls += kernels.get_kernel("acme/norm", version=1).layers.CALLS
print(json.dumps([text, calls]))
"""
    khub("add", "acme/norm")
    khub("run", "--record", "python", "-c", program, real_model)
    assert "version = 4" in (khub.cwd / "khub.lock").read_text()

    plain_hub.requests.clear()
    done = khub("run", "--strict", "python", "-c", program, real_model, "layers")
    assert generated(done) == {"varlen", "norm"}
    assert plain_hub.requests == []
