"""Has other projects' own code call kbctl. Both need verl, or KernelGYM, from their makers.

    python benchmarks/rewards/their_clients.py verl
    python benchmarks/rewards/their_clients.py kernelgym --checkout ~/KernelGYM

Both import Ray, so the script runs itself again in a network namespace of its own.
"""

import argparse
import asyncio
import importlib
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "tests"))
ray_cluster, samples = map(importlib.import_module, ["doubles.ray_cluster", "doubles.samples"])

ANSWERS = {
    "right": (ROOT / "examples/responses/careful/cpp/relu/0.md").read_text(),
    "wrong": samples.WRONG,
    "torch only": samples.RIGHT,
    "broken": samples.BROKEN,
}


def configured(**values: Any) -> Any:
    return importlib.import_module("omegaconf").OmegaConf.create(values)


def verl(_: argparse.Namespace) -> None:
    load = importlib.import_module("verl.trainer.ppo.reward").get_custom_reward_fn
    for name in ("compute_score", "compute_score_async"):
        chosen = {"path": "pkg://kbctl.rewards", "name": name}
        function = load(configured(reward={"custom_reward_function": chosen}))
        for kind, text in ANSWERS.items():
            result = function(
                data_source="kernels", solution_str=text, ground_truth=samples.TASK, extra_info={}
            )
            result = asyncio.run(result) if asyncio.iscoroutine(result) else result
            print(f"{name}, {kind}: {result['status']}, score {result['score']:.2f}")


class NoLimit:
    """Stands in for the rate limiter that the client takes from an old release of verl."""

    def __init__(self, limit: int) -> None:
        pass

    def acquire(self) -> None:
        pass

    release = acquire


def kernelgym(options: argparse.Namespace) -> None:
    ray = importlib.import_module("ray")
    limiter: Any = SimpleNamespace(TokenBucketWorker=ray.remote(NoLimit))
    sys.modules["verl.tools.sandbox_fusion_tools"] = limiter
    theirs = runpy.run_path(str(options.checkout / "drkernel/kernel/rewards/reward_client.py"))
    command = [sys.executable, "-m", "kbctl", "serve", "--platform", "cpu", "--port", "0"]
    variables = os.environ | {"KBCTL_TOKEN": "token"}
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=variables) as server,
    ):
        try:
            ray.init(ray_cluster.Node("--num-cpus=2", folder=folder).address, log_to_driver=False)
            assert server.stderr is not None
            config = configured(
                server_url=server.stderr.readline().split()[-1].replace("//", "//kbctl:token@"),
                reward_func_name="calculate_reward_like_kernel",
                reward_policy={"penalties": {"penalty_score": -1}},
                **dict.fromkeys(["timeout", "acquire_timeout"], 300),
                **dict.fromkeys(["max_retries", "rate_limit", "max_concurrent"], 4),
                **dict.fromkeys(["init_correct_weight", "init_performance_weight"], 0.5),
                **dict.fromkeys(["speedup_eps", "speedup_reward_lower_bound"], 0),
                speedup_reward_upper_bound=5,
            )
            tasks = [
                {"reference_code": samples.TASK, "kernel_code": one} for one in ANSWERS.values()
            ]
            client = theirs["KernelRewardClient"](reward_config=config)
            results = asyncio.run(client.compute_batch_rewards(tasks))
            shown = ("status", "compiled", "correctness", "decoy_kernel", "speedup", "reward")
            for kind, result in zip(ANSWERS, results, strict=True):
                print(f"{kind}:", {name: result.get(name) for name in shown})
        finally:
            server.terminate()


def main() -> None:
    modes = {"verl": verl, "kernelgym": kernelgym}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=modes)
    parser.add_argument("--checkout", type=Path, default=Path("KernelGYM"))
    options = parser.parse_args()
    if not ray_cluster.is_isolated():
        sys.exit(subprocess.call(ray_cluster.isolated(sys.executable, *sys.argv)))
    modes[options.mode](options)


if __name__ == "__main__":
    main()
