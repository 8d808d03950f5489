"""A few steps of GRPO with kbctl's reward, on the CPU, with nothing to download.

    pip install trl
    python examples/train_with_trl.py

The model is tiny and untrained, so each word of its vocabulary is a whole answer, and it has only
to learn which one to say. A real run differs in its model and its dataset, not in its reward.
"""

import tempfile
from pathlib import Path

from datasets import Dataset
from tokenizers import Tokenizer, models
from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast, set_seed
from trl import GRPOConfig, GRPOTrainer

from kbctl.rewards import trl_reward

TASK = """
import torch

class Model(torch.nn.Module):
    def forward(self, x):
        return torch.relu(x)

def get_inputs():
    return [torch.rand(64, 257)]

def get_init_inputs():
    return []
"""
RESPONSES = Path(__file__).parent / "responses"
RIGHT, WRONG = ((RESPONSES / by / "cpp/relu/0.md").read_text() for by in ("careful", "hasty"))
WORDS = ["<end>", "relu", "I do not know.", WRONG, RIGHT]

set_seed(0)
vocabulary = models.WordLevel({word: index for index, word in enumerate(WORDS)}, "<end>")
tokenizer = PreTrainedTokenizerFast(
    tokenizer_object=Tokenizer(vocabulary), eos_token="<end>", pad_token="<end>"
)
model = GPT2LMHeadModel(
    GPT2Config(
        vocab_size=len(WORDS), n_embd=16, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0
    )
)

with tempfile.TemporaryDirectory() as folder:
    trainer = GRPOTrainer(
        model=model,
        processing_class=tokenizer,
        reward_funcs=trl_reward,
        train_dataset=Dataset.from_dict({"prompt": ["relu"] * 8, "task_source": [TASK] * 8}),
        args=GRPOConfig(
            folder,
            max_steps=6,
            num_generations=8,
            max_completion_length=1,
            learning_rate=0.05,
            logging_steps=1,
            use_cpu=True,
            bf16=False,
            report_to="none",
            save_strategy="no",
        ),
    )
    trainer.train()

rewards = [step["reward"] for step in trainer.state.log_history if "reward" in step]
print("Mean reward at each step:", ", ".join(f"{reward:.2f}" for reward in rewards))
