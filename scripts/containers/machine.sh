# shellcheck shell=bash
# Starts and stops the virtual machine and the registry, in a network namespace of their own.

registry=localhost:5000
export DOCKER_HOST=tcp://127.0.0.1:2375 DOCKER_CONFIG="$work/docker-config"

crane() { "$tools/cluster/bin/crane" "$@"; }
kbctl() { "$root/.venv/bin/python" -m kbctl "$@"; }

# Waits for a command to succeed, for as long as the virtual machine is running.
await() {
    local deadline=$((SECONDS + 1800))
    until "$@" &>/dev/null; do
        if ! kill -0 "$(<machine.pid)" || ((SECONDS > deadline)); then
            echo "Gave up waiting for: $*. See $work/console.log." >&2
            return 1
        fi
        sleep 2
    done
}

in_guest() {
    local label="command-$RANDOM$RANDOM"
    echo "$label $*" >console
    await grep "$label ended with" console.log
    grep -q "$label ended with 0" console.log || { tail console.log >&2; return 1; }
}

start_registry() {
    ip link set lo up
    # The API server looks for the kubelet at the node's own address. The guest can answer only
    # if the call comes from another.
    ip route add table local local 10.0.2.15 dev lo src 127.0.0.1
    printf 'version: 0.1\nstorage: {filesystem: {rootdirectory: %s}}\nhttp: {addr: "%s"}\n' \
        "$work/registry" 127.0.0.1:5000 >registry.yaml
    "$tools/registry/usr/bin/docker-registry" serve registry.yaml &>registry.log &
}

# Returns once the engine is up, on a kernel with Landlock `on` or `off`.
boot() {
    [ "${booted:-}" != "$1" ] || return 0
    if [ -n "${booted:-}" ]; then shut_down; else start_registry; fi
    local options="root=/dev/vda rw console=ttyS0 quiet panic=-1 net.ifnames=0"
    # These only spare the emulator some work.
    options+=" mitigations=off cryptomgr.notests nokaslr norandmaps init_on_alloc=0"
    [ "$1" = on ] || options+=" lsm=yama"
    local ports=hostfwd=tcp:127.0.0.1:2375-:2375,hostfwd=tcp:10.0.2.15:10250-:10250
    rm -f console console.log && mkfifo console
    # With -icount, the guest's clock counts its instructions, so a busy host causes no timeouts in
    # it. The processor has no AVX, which is slower to emulate than to do without.
    qemu-system-x86_64 -accel tcg -icount shift=0 -cpu Westmere -m 8G \
        -nodefaults -display none -serial stdio -no-reboot \
        -kernel guest/vmlinuz -initrd guest/initrd.img -append "$options" \
        -drive file=system.disk,format=raw,if=virtio,cache=unsafe \
        -drive "file=$here/inside/init.sh,format=raw,if=virtio,readonly=on" \
        -drive file=cpu.disk,format=raw,if=virtio,readonly=on \
        -nic "user,model=virtio-net-pci,$ports" <>console &>console.log &
    echo $! >machine.pid
    booted=$1
    await grep "API listen" console.log
    provide_base
}

shut_down() {
    if [ -n "${booted:-}" ] && kill -0 "$(<machine.pid)" 2>/dev/null; then
        echo >console
        timeout 120 tail --pid "$(<machine.pid)" --follow /dev/null || kill "$(<machine.pid)"
    fi
}

# An emulated processor would take an hour to unpack torch and compile its headers. So the base is
# an empty layer, over which the guest mounts the files of the image that the host has built.
provide_base() {
    local base="$registry/base:1"
    if ! crane digest "$base" &>/dev/null; then
        tar -c -f empty.tar -C base --no-recursion tmp
        crane append --oci-empty-base -f empty.tar -t "$base"
        crane mutate --set-platform linux/amd64 -e PIP_NO_INDEX=1 -e PATH=/usr/sbin:/usr/bin "$base"
        crane mutate --entrypoint sleep,infinity -t "$registry/pause:1" "$base"
    fi
    docker pull --quiet "$base"
    in_guest fill_base "$(docker inspect --format '{{.GraphDriver.Data.UpperDir}}' "$base")"
}
