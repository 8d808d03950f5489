# shellcheck shell=bash
# The stages that need no engine: they build the images with podman, and the virtual machine's
# disks. What is downloaded is kept, and fetched again only if it is deleted.

# Whatever these commands mount goes away with them.
apart() { unshare --mount --propagation private "$@"; }

podman=(podman --root "$work/podman" --runroot "$work/podman-run" --storage-driver overlay
    --cgroup-manager cgroupfs --events-backend none)

podman_build() {
    apart --net "${podman[@]}" build --isolation chroot --format docker --pull=never \
        --network=host "$@"
}

debian() {
    [ ! -e "$1" ] || return 0
    rm -rf "$1.partial"
    # The usual initial RAM disk has every driver, and is slow to unpack on an emulated processor.
    install -D <(echo MODULES=list) "$1.partial/etc/initramfs-tools/conf.d/small"
    install -D <(printf 'virtio_pci\nvirtio_blk\n') "$1.partial/usr/share/initramfs-tools/modules.d/disk"
    apart debootstrap --variant=minbase --include="$2" bookworm "$1.partial"
    rm "$1.partial"/var/cache/apt/archives/*.deb
    mv "$1.partial" "$1"
}

# The builds have no network, so their packages come from here. usage: PYTHON_VERSION PINS
download_wheels() {
    local download=("$root/.venv/bin/pip" download --quiet --no-deps --only-binary :all:
        --python-version "$1" --dest wheels)
    cat "$2" >pins.txt
    # torch's own index is asked only if the indexes that pip already knows lack its CPU build.
    "${download[@]}" --requirement <(grep -v '^--' pins.txt) ||
        "${download[@]}" --requirement pins.txt
}

stage_base() {
    debian base python3,python3-venv,python3-dev,python3-pip,g++
    : >base/etc/apt/sources.list
    apart --net "${podman[@]}" image exists base ||
        tar -C base -c . | apart --net "${podman[@]}" import --change 'ENV PIP_NO_INDEX=1' \
            --change 'ENV PIP_FIND_LINKS=/wheels' \
            --change 'ENV PATH=/usr/local/cuda/bin:/usr/sbin:/usr/bin' - base
}

stage_cpu_image() {
    download_wheels 3.11 "$root/images/cpu/requirements.txt"
    podman_build --layers --volume "$work/wheels:/wheels:ro" --build-arg BASE=localhost/base \
        --tag cpu --file "$root/images/cpu/Dockerfile" "$root"
    # shellcheck disable=SC2016
    apart --net bash -ec 'mke2fs -q -F -t ext4 -O ^has_journal -d "$("$@")" cpu.partial 5G' \
        - "${podman[@]}" image mount cpu
    mv cpu.partial cpu.disk
    # What was published stands on the files that have just been replaced.
    rm -f passed/publish
}

stage_disk() {
    debian guest linux-image-cloud-amd64,docker.io,containernetworking-plugins,kmod,iproute2
    # The real script comes on a disk of its own, so that it can change while this one stays.
    printf '#!/bin/bash\ntr -d "\\0" </dev/vdb >/init.sh\nexec bash /init.sh\n' >guest/sbin/init
    chmod +x guest/sbin/init
    cp "$tools/cluster/bin/kubelet" guest/usr/bin
    mke2fs -q -F -t ext4 -d guest system.disk 16G
}

# PyTorch's own base is stood in for by Debian, with conda-forge's Python, torch's CUDA build from
# PyPI and this machine's CUDA toolkit.
stage_cuda_image() {
    local pins="$root/images/cuda/requirements.txt" python
    python="$(sed -n 's/^python: "\(.*\)"/\1/p' "$root/images/cuda/platform.yaml")"
    if [ ! -e conda/.installed ]; then
        rm -rf conda
        micromamba create --yes --quiet --prefix "$work/conda" --channel conda-forge \
            "python=$python" pip
        conda/bin/python -m pip install --quiet --no-compile "$(grep '^torch==' "$pins")"
        touch conda/.installed
    fi
    download_wheels "$python" <(grep -v '^torch==\|^triton==' "$pins")
    local of_base=(--volume "$work/conda:/opt/conda:ro")
    of_base+=(--volume "$(realpath "${CUDA_HOME:-/usr/local/cuda}"):/usr/local/cuda:ro")
    podman_build --layers --timestamp 0 --tag cuda-base --file - "$root/images" <<<'FROM base
        ENV PATH=/opt/conda/bin:$PATH'
    podman_build --layers "${of_base[@]}" --volume "$work/wheels:/wheels:ro" \
        --build-arg BASE=localhost/cuda-base --tag cuda --file "$root/images/cuda/Dockerfile" "$root"
    # A build step is the one way to run a command in an image without an engine.
    podman_build "${of_base[@]}" --volume "$root:/project:ro" --file - "$root/images" <<<'FROM cuda
        RUN /opt/kbctl/entrypoint.sh python /project/scripts/containers/inside/build_only.py'
}
