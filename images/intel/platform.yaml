architectures: [amd64]
python: "3.12"
scheduling:
  # gpu.intel.com/xe on nodes with that kernel driver.
  resource: gpu.intel.com/i915
  # The IDs that `video` and `render` usually have on Debian, Ubuntu and Red Hat nodes.
  groups: [39, 44, 104, 105, 106, 107, 108, 109, 110, 992, 993, 994, 998]
  cpu: 8
  memory: 48Gi
docker:
  device_files: ["/dev/dri/renderD*"]
