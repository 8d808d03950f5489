# Build with `kbctl images build --platforms intel`, which also pins the base by digest.
ARG BASE=intel/deep-learning-essentials:2026.0.0-devel-ubuntu24.04
FROM ${BASE}

# Ubuntu drops superseded versions from its archive, so a pin here would soon fail to build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends g++ python3-dev python3-pip python3-venv \
    && rm -rf /var/lib/apt/lists/*

COPY images/install.sh images/entrypoint.sh images/intel/requirements.txt /opt/kbctl/
RUN /opt/kbctl/install.sh packages /opt/kbctl/requirements.txt
ENV PATH=/opt/venv/bin:${PATH} \
    HOME=/tmp/home \
    KBCTL_CACHE=/tmp/cache \
    KBCTL_BAKED_CACHE=/opt/kbctl/cache

ARG BASE
ARG SCHEMA=2
ARG VERSION=0
COPY harness/kbharness /opt/kbctl/source/kbharness
COPY orchestrator/kbctl /opt/kbctl/source/kbctl
COPY tasks /opt/kbctl/source/tasks
RUN PREBUILT=sycl /opt/kbctl/entrypoint.sh /opt/kbctl/install.sh harness /opt/kbctl/source \
    && rm -rf /tmp/home /tmp/cache

LABEL kbctl.schema=${SCHEMA} \
      org.opencontainers.image.base.name=${BASE} \
      org.opencontainers.image.version=${VERSION}
USER 1000:1000
WORKDIR /tmp
ENTRYPOINT ["/opt/kbctl/entrypoint.sh"]
CMD ["python", "-m", "kbctl", "doctor"]
