"""Reward functions for verl and TRL. See docs/training.md."""

# verl may load this file by its path, under another name, so it defines nothing itself.
from kbctl.rewards.grading import graded
from kbctl.rewards.prompts import prompt
from kbctl.rewards.trainers import Reward

_default = Reward()
compute_score, compute_score_async = _default.compute_score, _default.compute_score_async
trl_reward, trl_reward_async = _default.trl_reward, _default.trl_reward_async

__all__ = [
    "Reward",
    "compute_score",
    "compute_score_async",
    "graded",
    "prompt",
    "trl_reward",
    "trl_reward_async",
]
