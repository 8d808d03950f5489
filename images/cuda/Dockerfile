# Build with `kbctl images build --platforms cuda`, which also pins the base by digest.
ARG BASE=pytorch/pytorch:2.13.0-cuda13.0-cudnn9-devel
FROM ${BASE}

# The base brings the interpreter, so its headers must be the distribution's current ones.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends g++ python3-dev python3-venv \
    && rm -rf /var/lib/apt/lists/*

COPY images/install.sh images/entrypoint.sh images/cuda/requirements.txt /opt/kbctl/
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
RUN PREBUILT="cpu cuda" /opt/kbctl/entrypoint.sh /opt/kbctl/install.sh harness /opt/kbctl/source \
    && rm -rf /tmp/home /tmp/cache

LABEL kbctl.schema=${SCHEMA} \
      org.opencontainers.image.base.name=${BASE} \
      org.opencontainers.image.version=${VERSION}
USER 1000:1000
WORKDIR /tmp
ENTRYPOINT ["/opt/kbctl/entrypoint.sh"]
CMD ["python", "-m", "kbctl", "doctor"]
