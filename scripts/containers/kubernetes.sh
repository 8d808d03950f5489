# shellcheck shell=bash
# The stage that makes the virtual machine a node, of the control plane that the tests use.

kubectl() {
    "$tools/cluster/bin/kubectl" --kubeconfig plane/admin.kubeconfig --cache-dir plane/cache "$@"
}

start_control_plane() {
    rm -rf plane && mkdir plane
    PYTHONPATH="$root/tests" "$root/.venv/bin/python" -c '
import pathlib, signal
from doubles.servers import ControlPlane
ControlPlane(pathlib.Path("plane").absolute()).start()
signal.pause()' &
    plane=$!
    await test -e plane/user.kubeconfig
}

start_node() {
    local server
    server="$(kubectl config view --output 'jsonpath={.clusters[0].cluster.server}')"
    in_guest ctr --namespace k8s.io images pull --plain-http "$registry/base:1" '>/dev/null'
    in_guest fill_base /var/lib/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots/1/fs
    in_guest start_kubelet "${server##*:}" "$(cut -d , -f 1 plane/tokens.csv)"
    await kubectl wait --for condition=Ready node/node
    # No controller is running that would do this.
    kubectl taint node node node.kubernetes.io/not-ready-
}

no_pods() { [ -z "$(kubectl --namespace kbctl get pods,jobs,secrets --output name)" ]; }

stage_job() {
    local run="job-$landlock" settings="cpu: 1, memory: 4Gi, disk: 4Gi"
    rm -rf "$run"
    start_control_plane
    start_node
    if [ "$landlock" = on ]; then
        settings+=", shard_size: 1"
    else
        settings+=", separate_users: true"
        kubectl label --overwrite namespace kbctl pod-security.kubernetes.io/enforce=baseline
    fi
    echo "scheduling: {cpu: {$settings}}" >sweep.yaml
    sweep --executor kubernetes --kubeconfig plane/user.kubeconfig --config sweep.yaml \
        --parallelism 1 --out "$run"
    check_records "$run"
    await no_pods
    in_guest stop_kubelet
    kill "$plane"
}
