architectures: [amd64]
python: "3.11"
scheduling:
  # A pod must ask for every chip of its node. These are for GKE's one-chip v5e nodes.
  resource: google.com/tpu
  node_selector:
    cloud.google.com/gke-tpu-accelerator: tpu-v5-lite-podslice
    cloud.google.com/gke-tpu-topology: 1x1
  tolerations:
    - {key: google.com/tpu, operator: Exists, effect: NoSchedule}
  cpu: 8
  memory: 32Gi
docker:
  # v4 has /dev/accel*, and later chips have VFIO groups.
  device_files: ["/dev/accel[0-9]*", "/dev/vfio/[0-9]*"]
  # libtpu numbers the chips itself, so it gets every file and is told which chip to open.
  shared_files: ["/dev/accel[0-9]*", "/dev/vfio/[0-9]*", /dev/vfio/vfio]
  environment:
    TPU_VISIBLE_CHIPS: "{index}"
    # Each container is the only worker, whatever the metadata server would say.
    TPU_SKIP_MDS_QUERY: "1"
    TPU_WORKER_ID: "0"
    TPU_WORKER_HOSTNAMES: localhost
  host_variables: [TPU_ACCELERATOR_TYPE]
  # From v6e on, libtpu opens the chip through a service on the host's port 8353.
  host_network: true
  # VFIO pins the memory that the chip reads.
  lock_memory: true
