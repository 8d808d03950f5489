from collections import Counter
from dataclasses import replace

from support import job

from kbctl.scheduling.executors.kubernetes.jobs.sharding import balance, expected_cost
from kbharness.problems.readers import builtin_tasks


def answers(task_names, samples, response="class ModelNew: ..."):
    plain = job("model", "", response)
    return [
        replace(plain, key=replace(plain.key, task=name, sample=sample))
        for name in task_names
        for sample in range(samples)
    ]


def test_shards_of_unequal_tasks_cost_the_same():
    jobs = answers(builtin_tasks(), 5)
    costs = list(map(expected_cost, jobs))
    assert max(costs) > 5 * min(costs)

    shards = balance(jobs, workers=4, shard_size=250)

    loads = [sum(map(expected_cost, shard)) for shard in shards]
    assert len(shards) == 8
    assert max(loads) < 1.02 * min(loads)
    assert Counter(item.key for shard in shards for item in shard) == Counter(j.key for j in jobs)


def test_no_shard_is_empty():
    assert list(map(len, balance(answers(["relu"], 3), workers=8, shard_size=250))) == [1, 1, 1]


def test_answers_without_code_do_not_pile_into_one_shard():
    jobs = answers(["relu"], 1) + answers(["gelu"], 39, "No.")
    assert list(map(len, balance(jobs, workers=2, shard_size=20))) == [20, 20]
