#!/bin/bash
# The first process of the virtual machine. It runs containerd and Docker, and takes commands.
export PATH=/usr/sbin:/usr/bin
stty -echo
mount -t cgroup2 none /sys/fs/cgroup
mount -t tmpfs none /run
mkdir -p /dev/shm /base && mount -t tmpfs none /dev/shm
mount -o ro /dev/vdc /base
mount --make-rshared /
modprobe -a overlay virtio_net veth
hostname node
ip link set lo up
ip link set eth0 up
ip address add 10.0.2.15/24 dev eth0
# The registry runs beside QEMU, and must have the same name for kbctl as for the engine.
echo "10.0.2.2 localhost" >/etc/hosts

cat >/etc/containerd/config.toml <<END
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost:5000/pause:1"
cni.bin_dir = "/usr/lib/cni"
END
mkdir -p /etc/cni/net.d
cat >/etc/cni/net.d/pods.conflist <<END
{"cniVersion": "0.4.0", "name": "pods", "plugins": [
    {"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.88.0.0/24"}}]}
END
cat >/etc/kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
makeIPTablesUtilChains: false
resolvConf: ""
END

# Puts the image that the host built in place of the base's empty layer, which is in this folder.
fill_base() { mountpoint -q "$1" || mount --bind /base "$1"; }

start_kubelet() {
    cat >/etc/kubeconfig <<END
clusters: [{name: test, cluster: {server: "https://10.0.2.2:$1", insecure-skip-tls-verify: true}}]
users: [{name: test, user: {token: "$2"}}]
contexts: [{name: test, context: {cluster: test, user: test}}]
current-context: test
END
    kubelet --config /etc/kubelet.yaml --kubeconfig /etc/kubeconfig --node-ip 10.0.2.15 &
    kubelet=$!
}
stop_kubelet() { kill "$kubelet"; }

is_compiling() { grep -qsx cc1plus /proc/[0-9]*/comm; }

containerd --log-level warn &
until [ -S /run/containerd/containerd.sock ]; do sleep 0.2; done
dockerd --containerd /run/containerd/containerd.sock --host tcp://0.0.0.0:2375 --tls=false \
    --bridge=none --iptables=false --insecure-registry localhost:5000 &
engine=$!

# Each line is a label and a command. An empty line asks for a clean end.
while read -r label command && [ -n "$label" ]; do
    eval "$command"
    echo "$label ended with $?."
done
kill "$engine" && wait "$engine"
sync
echo u >/proc/sysrq-trigger
echo o >/proc/sysrq-trigger
sleep infinity
