"""Through a real API server, scheduler and Job controller, with only the rights in k8s/."""

import json
import queue
import random
import shutil
import signal
import subprocess
import threading
from collections import Counter
from dataclasses import replace
from importlib.metadata import version

import pytest
import yaml
from doubles import samples
from doubles.flaky_proxy import flaky_proxy
from doubles.kubelet import Container
from doubles.servers import eventually, free_port, tool
from support import ROOT, SETTINGS, job, kbctl

from kbctl.common.config import Config
from kbctl.images.facts import platforms_with_images
from kbctl.runs.pinning import in_image
from kbctl.scheduling.executors import Workload
from kbctl.scheduling.executors.kubernetes.executor import Kubernetes
from kbctl.scheduling.executors.kubernetes.jobs import manifests
from kbctl.scheduling.executors.placement import Placement
from kbctl.scheduling.queue import JobEvaluator, judge_all
from kbharness.errors import UserError
from kbharness.formats.record import Status

pytestmark = pytest.mark.xdist_group("cluster")

GPU = "nvidia.com/gpu"


@pytest.fixture
def judge(plane, kubelet, images):
    """Runs jobs on cpu. Unless a test says otherwise, pods replay records."""
    kubelet.behave = Container.replay

    def run_jobs(jobs=4, scheduling=None, **placement):
        if isinstance(jobs, int):
            jobs = [job(f"m{number}", samples.TASK, samples.RIGHT) for number in range(jobs)]
        config = Config(values={"scheduling": {"cpu": scheduling}})
        usual = {"kubeconfig": plane.user, "registry": images, "parallelism": 1, "patience": 300}
        executor = Kubernetes(Placement(**usual | placement, config=config))
        workload = Workload("cpu", ["cpp"], replace(SETTINGS, own_work=False))
        executor.check(workload)
        records = list(judge_all(executor, in_image(workload, executor.image_for("cpu")), jobs))
        assert Counter(record.key for record in records) == Counter(item.key for item in jobs)
        return {record.key.model: record for record in records}

    return run_jobs


@pytest.fixture
def on_cluster(plane, kubelet, images):
    flags = ["--executor", "kubernetes", "--kubeconfig", plane.user, "--registry", images]
    return [*flags, "--patience", 300]


def statuses(records):
    return {record.status for record in records.values()}


def jobs_run(kubelet):
    return {container.job for container in kubelet.containers.values()}


def leftovers(plane):
    kinds = ("jobs", "configmaps", "secrets", "pods")
    return [plane.items(f"namespaces/kbctl/{kind}", labelSelector="kbctl/run") for kind in kinds]


def test_two_platforms_with_pods_killed_kbctl_killed_and_a_shard_run_twice(
    plane, kubelet, registry, on_cluster, tmp_path
):
    starts, resumed, ran_twice = Counter(), threading.Event(), threading.Event()

    def behave(container):
        shard = container.platform, container.index
        starts[shard] += 1
        if (shard, starts[shard]) == (("cuda", 0), 1):
            return container.run(kill_after_lines=1)
        if (shard, starts[shard]) == (("cpu", 0), 1):
            # It judges everything and then fails, so the whole shard runs again.
            return container.run() or 137
        if shard == ("cpu", 1):
            assert ran_twice.wait(600)
        assert resumed.wait(600)
        code = container.run()
        if shard == ("cpu", 0):
            ran_twice.set()
        return code

    kubelet.behave = behave
    relu = (ROOT / "tests/corpus/cases/triton/relu_plain.py").read_text()
    answers = [relu, relu + "\n", samples.BROKEN, samples.BROKEN + "\n", samples.NO_CODE, "No."]
    # There is no GPU, so both platforms only build. They are still scheduled by resource.
    tolerations = [{"key": GPU, "operator": "Exists"}]
    scheduling = {
        "cpu": {"resource": "example.com/cpu-slot", "parallelism": 2},
        "cuda": {"resource": GPU, "tolerations": tolerations, "parallelism": 1},
    }
    settings = {"platforms": ["cpu", "cuda"], "build_only": True, "scheduling": scheduling}
    (tmp_path / "sweep.yaml").write_text(yaml.safe_dump(settings))
    arguments = [*samples.sweep_arguments(tmp_path, answers), *on_cluster, "--config", "sweep.yaml"]
    tags = {platform: f"kbctl/{platform}:{version('kbctl')}" for platform in scheduling}
    digests = {platform: registry.digest(tag) for platform, tag in tags.items()}

    with samples.started(*arguments) as first:
        eventually(lambda: len(samples.records(tmp_path / "run")) >= 4 or first.poll())
    assert len(plane.items("namespaces/kbctl/jobs")) == 2
    assert registry.push(tags["cuda"]) != digests["cuda"]
    resumed.set()
    second = kbctl(*arguments)

    assert second.returncode == 0, second.stderr
    assert second.stderr.count("Re-attaching") == 2
    verdicts = ["built", "built", "build_failed", "build_failed", "no_code", "no_code"]
    found = samples.records(tmp_path / "run")
    assert sorted((r["platform"], r["sample"], r["status"], r["image_digest"]) for r in found) == [
        (platform, sample, verdict, digest)
        for platform, digest in digests.items()
        for sample, verdict in enumerate(verdicts)
    ]
    assert starts == {("cpu", 0): 2, ("cpu", 1): 1, ("cuda", 0): 2}
    assert len(jobs_run(kubelet)) == 2
    for container in kubelet.containers.values():
        assert container.node == {"cpu": "plain", "cuda": "gpu"}[container.platform]
        assert container.pod["spec"]["containers"][0]["image"].endswith(digests[container.platform])
    eventually(lambda: not any(leftovers(plane)))


def test_a_platform_that_fails_leaves_the_other_and_a_rerun_keeps_its_digest(
    plane, kubelet, registry, on_cluster, tmp_path
):
    def behave(container):
        if container.platform == "cpu":
            return container.replay()
        (container.folder / "termination-log").write_text("No cuda device is visible.")
        return 2

    kubelet.behave = behave
    arguments = samples.sweep_arguments(tmp_path, [samples.RIGHT])
    done = kbctl(*arguments, *on_cluster, "--platforms", "cpu,cuda")

    assert done.returncode == 3, done.stderr
    assert "cuda stopped: No cuda device is visible." in done.stderr
    found = {record["platform"]: record for record in samples.records(tmp_path / "run")}
    assert (found["cpu"]["status"], found["cuda"]["status"]) == ("built", "unjudged")
    assert len(kubelet.containers) == 2, "a refusal is not retried"

    registry.push(f"kbctl/cpu:{version('kbctl')}")
    shutil.rmtree(tmp_path / "responses")
    again = kbctl("reproduce", "run", "--kubeconfig", plane.user, "--patience", 300, "--json")
    assert again.returncode == 0, again.stderr
    assert json.loads(again.stdout)["compared"] == 1
    (rerun,) = samples.records(tmp_path / "run-rerun-1")
    assert rerun["image_digest"] == found["cpu"]["image_digest"]


def test_ctrl_c_deletes_every_platforms_job(plane, kubelet, on_cluster, tmp_path):
    kubelet.behave = lambda container: container.deleted.wait(600) and 143
    arguments = [*samples.sweep_arguments(tmp_path, [samples.RIGHT]), *on_cluster]
    with samples.started(*arguments, "--platforms", "cpu,cuda") as process:
        eventually(lambda: len(kubelet.containers) >= 2 or process.poll())
        process.send_signal(signal.SIGINT)
        assert process.wait(300) == 130
    assert not plane.items("namespaces/kbctl/jobs")
    assert not samples.records(tmp_path / "run")


@pytest.mark.parametrize("mishap", ["killed while submitting", "scheduling changed"])
def test_an_earlier_job_that_cannot_serve_is_replaced(plane, kubelet, images, mishap):
    def executor(**scheduling):
        config = Config(values={"scheduling": {"cpu": scheduling}})
        return Kubernetes(Placement(kubeconfig=plane.user, config=config, patience=300))

    kubelet.behave = Container.replay
    workload = Workload("cpu", ["cpp"], SETTINGS, f"{images}/cpu@sha256:{'a' * 64}", "earlier")
    jobs = [job("m", samples.TASK, samples.RIGHT)]
    if mishap == "scheduling changed":
        left = list(executor(resource="example.com/absent").preview(workload, jobs))
    else:
        left = list(executor().preview(workload, jobs))[:1]
    plane.kubectl("create", "-f", "-", input="".join(left))

    assert [record.status for record in judge_all(executor(), workload, jobs)] == [Status.BUILT]
    assert not plane.items("namespaces/kbctl/jobs")


def test_answers_that_come_later_get_a_job_of_their_own(plane, kubelet, images):
    kubelet.behave = Container.replay
    executor = Kubernetes(Placement(kubeconfig=plane.user, registry=images, patience=300))
    workload = in_image(Workload("cpu", ["cpp"], SETTINGS), executor.image_for("cpu"))
    outcomes = queue.SimpleQueue()

    with JobEvaluator(executor, workload) as evaluator:
        for name in ("early", "late"):
            item = job(name, samples.TASK, samples.RIGHT)
            evaluator.submit_jobs([item.key], {item.key: item}.get, outcomes.put)
            assert outcomes.get(timeout=300).key == item.key

    assert len(jobs_run(kubelet)) == 2
    assert not plane.items("namespaces/kbctl/jobs")


def test_preemption_costs_no_retry(judge, kubelet):
    def behave(container):
        container.is_preempted = len(kubelet.containers) <= 2
        return 137 if container.is_preempted else container.replay()

    kubelet.behave = behave
    assert statuses(judge()) == {Status.BUILT}
    assert (len(kubelet.containers), len(jobs_run(kubelet))) == (3, 1)


def test_records_lost_from_a_log_are_judged_again(judge, kubelet, capsys):
    def behave(container):
        if len(kubelet.containers) > 1:
            return container.replay()
        _rotated_away, damaged, *rest = container.replayed_lines()
        container.write(damaged.replace(b"built", b"passed"), b"a warning\n", *rest)
        return 0

    kubelet.behave = behave
    assert statuses(judge(5)) == {Status.BUILT}
    assert "2 records are missing" in capsys.readouterr().err
    assert sum(len(container.log) - 1 for container in list(kubelet.containers.values())[1:]) == 2


def test_a_candidate_that_kills_its_pod_takes_no_other_with_it(judge, kubelet, monkeypatch):
    def behave(container):
        is_poisoned = any(item.key.model == "m0" for item in container.shard()[1])
        return 137 if is_poisoned else container.replay()

    kubelet.behave = behave
    monkeypatch.setattr("kbctl.scheduling.queue.MAX_ATTEMPTS", 1)
    records = judge(3)

    poison = records.pop("m0")
    assert (poison.status, statuses(records)) == (Status.UNJUDGED, {Status.BUILT})
    assert "exit status 137" in poison.message


def test_api_errors_lost_answers_and_an_expired_watch_are_survived(judge, plane, kubelet):
    with flaky_proxy(plane) as proxy:

        def behave(container):
            first, *rest = container.replayed_lines()
            container.write(first)
            eventually(lambda: proxy.seen["GET pods watch"] > 1 and proxy.seen["GET pods /log"] > 1)
            container.write(*rest)
            return 0

        kubelet.behave = behave
        url = f"http://127.0.0.1:{proxy.server_port}"
        records = judge(kubeconfig=plane.kubeconfig("flaky", plane.user_token, url))

    assert statuses(records) == {Status.BUILT}
    assert (proxy.seen["POST jobs"], len(kubelet.containers)) == (2, 1)
    assert not plane.items("namespaces/kbctl/jobs")


def test_shards_larger_than_a_config_map_or_a_job(judge, kubelet, monkeypatch):
    monkeypatch.setattr(manifests, "MAX_JOB_BYTES", 2_000_000)
    noise = random.Random(0).randbytes
    jobs = [job(f"m{number}", samples.TASK, noise(400_000).hex()) for number in range(6)]

    records = judge(jobs, {"shard_size": 3})

    assert statuses(records) == {Status.BUILT}
    assert len(jobs_run(kubelet)) == 2
    for container in kubelet.containers.values():
        assert len(container.pod["spec"]["volumes"][0]["projected"]["sources"]) == 1 + 2


def test_an_object_store_carries_shards_in_and_records_out(judge, kubelet, monkeypatch):
    boto3, moto = pytest.importorskip("boto3"), pytest.importorskip("moto.server")
    server = moto.ThreadedMotoServer("127.0.0.1", port := free_port(), verbose=False)
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "testing")
    kubelet.behave = lambda container: container.run(is_logged=False)
    server.start()
    try:
        with pytest.raises(UserError, match="NoSuchBucket"):
            judge(store="s3://runs/today")
        (client := boto3.Session().client("s3")).create_bucket(Bucket="runs")
        records = judge(2, store="s3://runs/today")
        assert client.list_objects_v2(Bucket="runs")["KeyCount"] == 0
    finally:
        server.stop()
    assert statuses(records) == {Status.PASSED}
    assert len(kubelet.containers) == 1


def test_an_unschedulable_pod_is_reported(judge, plane):
    with pytest.raises(UserError, match=r"Unschedulable.*Insufficient example.com/absent"):
        judge(scheduling={"resource": "example.com/absent"}, patience=0.1)
    assert not plane.items("namespaces/kbctl/jobs")


def test_an_image_that_cannot_be_pulled_is_reported(judge, kubelet):
    kubelet.waiting = {"reason": "ErrImagePull", "message": "pull access denied"}
    with pytest.raises(UserError, match="ErrImagePull: pull access denied"):
        judge(patience=0.1)


def test_one_node_that_cannot_pull_does_not_hang_the_sweep(judge, kubelet, monkeypatch):
    def behave(container):
        kubelet.waiting = {"reason": "ImagePullBackOff", "message": "no space left"}
        return container.replay()

    kubelet.behave = behave
    monkeypatch.setattr("kbctl.scheduling.queue.MAX_ATTEMPTS", 1)
    records = judge(2, {"shard_size": 1}, patience=0.1)

    assert (records["m0"].status, records["m1"].status) == (Status.BUILT, Status.UNJUDGED)
    assert records["m1"].message == "ImagePullBackOff: no space left"


def test_a_quota_is_reported(judge, plane):
    plane.kubectl("create", "quota", "tight", "--hard=pods=0", "-n", "kbctl")
    try:
        eventually(lambda: plane.items("namespaces/kbctl/resourcequotas")[0]["status"])
        with pytest.raises(UserError, match="exceeded quota: tight"):
            judge(patience=0.1)
    finally:
        plane.kubectl("delete", "quota", "tight", "-n", "kbctl")


def test_an_admission_refusal_is_reported(judge):
    with pytest.raises(UserError, match=r'FailedCreate.*RuntimeClass "absent" not found'):
        judge(scheduling={"runtime_class": "absent"}, patience=0.1)


def test_mistakes_are_refused_before_anything_starts(judge, plane, tmp_path):
    closed = plane.kubeconfig("closed", "token", f"https://127.0.0.1:{free_port()}")
    (tmp_path / "list.yaml").write_text("- 1")
    for mistake, message in [
        ({"namespace": "default"}, "In the namespace default, you may not create jobs"),
        ({"namespace": "absent", "kubeconfig": plane.admin}, '"absent" not found'),
        ({"kubeconfig": plane.kubeconfig("stranger", "wrong")}, "Unauthorized"),
        ({"kubeconfig": closed}, "Cannot reach the cluster"),
        ({"kubeconfig": tmp_path / "absent"}, "does not exist"),
        ({"kubeconfig": tmp_path / "list.yaml"}, "Cannot use the kubeconfig"),
        ({"context": "absent"}, "Cannot use the kubeconfig"),
        ({"registry": None}, "No image is named for cpu"),
        ({"store": "ftp://x"}, "--store takes"),
        ({"scheduling": {"tolerations": [{"kye": "x"}]}}, "kye"),
        ({"scheduling": {"node_selector": {"a b": "c"}}}, "nodeSelector"),
    ]:
        with pytest.raises(UserError, match=message):
            judge(**mistake)
    assert not plane.items("jobs")


def test_every_platforms_job_is_valid_and_restricted(plane):
    executor, documents = Kubernetes(), []
    for platform in platforms_with_images():
        workload = Workload(platform, ["cpp"], SETTINGS, executor.image_for(platform), "dry-run")
        documents += executor.preview(workload, [job("m", samples.TASK, samples.RIGHT)])
    # Pod Security only warns about a Job, and refuses its pods later.
    flags = ["--dry-run=server", "--validate=strict", "--warnings-as-errors"]
    created = plane.kubectl("create", *flags, "-f", "-", input="".join(documents))
    assert created.count("job.batch/") == len(platforms_with_images()) == 5


def test_only_a_secret_holds_the_runs_secret(judge, kubelet):
    seen = []

    def behave(container):
        seen.append(((container.folder / "secret").read_text(), container.shard()[0].secret))
        return container.replay()

    kubelet.behave = behave
    judge(1)

    assert seen == [(SETTINGS.secret, "")]


def test_a_pod_takes_variables_and_may_run_answers_as_separate_users():
    stated = {"environment": {"SOC_VERSION": "Ascend910B4"}, "separate_users": True}
    executor = Kubernetes(Placement(config=Config(values={"scheduling": {"ascend": stated}})))
    workload = Workload("ascend", ["ascendc"], SETTINGS, executor.image_for("ascend"), "dry-run")

    first, *_ = executor.preview(workload, [job("m", samples.TASK, samples.RIGHT)])

    pod = yaml.safe_load(first)["spec"]["template"]["spec"]
    variables = {item["name"]: item["value"] for item in pod["containers"][0]["env"]}
    assert variables == {"SOC_VERSION": "Ascend910B4", "KBCTL_SEPARATE_USERS": "1"}
    assert pod["securityContext"]["runAsUser"] == 0
    assert pod["volumes"][0]["projected"]["defaultMode"] == 0o400


def test_the_role_allows_nothing_more_and_the_optional_policies_are_valid(plane):
    for action in ("get secrets", "create pods", "delete configmaps", "list nodes", "patch jobs"):
        asked = [tool("kubectl"), "--kubeconfig", plane.user, "auth", "can-i", "-n", "kbctl"]
        answer = subprocess.run([*asked, *action.split()], capture_output=True, text=True)
        assert answer.stdout.startswith("no"), action
    policy = json.loads(plane.kubectl("get", "netpol", "deny-all", "-n", "kbctl", "-o", "json"))
    assert policy["spec"] == {"podSelector": {}, "policyTypes": ["Ingress", "Egress"]}
    allowed = plane.kubectl("apply", "--dry-run=server", "-n", "kbctl", "-f", ROOT / "k8s/allow")
    assert allowed.count("created") == 2
