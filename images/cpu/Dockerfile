# Build with `kbctl images build --platforms cpu`, which also pins the base by digest.
ARG BASE=python:3.11.14-bookworm
FROM ${BASE}

COPY images/install.sh images/entrypoint.sh images/cpu/requirements.txt /opt/kbctl/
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
RUN PREBUILT=cpu /opt/kbctl/entrypoint.sh /opt/kbctl/install.sh harness /opt/kbctl/source \
    && rm -rf /tmp/home /tmp/cache

LABEL kbctl.schema=${SCHEMA} \
      org.opencontainers.image.base.name=${BASE} \
      org.opencontainers.image.version=${VERSION}
USER 1000:1000
WORKDIR /tmp
ENTRYPOINT ["/opt/kbctl/entrypoint.sh"]
CMD ["python", "-m", "kbctl", "doctor"]
