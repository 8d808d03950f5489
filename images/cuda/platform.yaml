architectures: [amd64]
python: "3.12"
# Said before a build on the Dockerfile's own base.
note: >-
  This image has CUDA 13, which needs NVIDIA driver 580 or later on every host that runs it.
  For an older driver, from 525 on, or a V100, pass --bases cuda=cuda12.
bases:
  cuda12: pytorch/pytorch:2.13.0-cuda12.6-cudnn9-devel
scheduling:
  resource: nvidia.com/gpu
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  cpu: 8
  memory: 48Gi
docker:
  device_files: ["/dev/nvidia[0-9]*"]
  driver: nvidia
