architectures: [amd64, arm64]
python: "3.11"
scheduling:
  resource: huawei.com/Ascend910
  cpu: 16
  memory: 64Gi
  # An operator project takes minutes to build.
  shard_size: 50
docker:
  host_variables: [SOC_VERSION]
  device_files: ["/dev/davinci[0-9]*"]
  shared_files: [/dev/davinci_manager, /dev/devmm_svm, /dev/hisi_hdc]
  read_only_mounts:
    - /usr/local/dcmi
    - /usr/local/bin/npu-smi
    - /usr/local/Ascend/driver/lib64
    - /usr/local/Ascend/driver/version.info
    - /etc/ascend_install.info
