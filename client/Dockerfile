# What a Pi runs: the trainer and the exporter. For linux/arm64, and linux/amd64 in emulation.
# build.sh holds the steps, and explains them.

# Trixie, because a Pi's own vcgencmd is mounted in and needs a glibc as new as the Pi's.
ARG WORDFLEET_PYTHON_IMAGE=python:3.14.8-slim-trixie
ARG WORDFLEET_BUILDER_IMAGE=${WORDFLEET_PYTHON_IMAGE}

FROM --platform=$BUILDPLATFORM ${WORDFLEET_BUILDER_IMAGE} AS tools
COPY deploy/wordfleet_deploy/containers/build.sh /
RUN sh /build.sh install_tools

# Flower and LiteRT declare these for servers and converters. A device imports none.
FROM tools AS lock
COPY pyproject.toml uv.lock /lock/
RUN sh /build.sh export_requirements client alembic sqlalchemy uvicorn uv pathspec pyyaml tomli tomli-w \
    flatbuffers ml-dtypes tqdm

FROM tools AS libraries
ARG TARGETARCH
COPY --from=lock /lock/requirements.txt /
RUN sh /build.sh install_libraries ai_edge_litert/tools ai_edge_litert/vendors \
    'ai_edge_litert/*Accelerator.so' 'zstandard/_cffi.*' Crypto/SelfTest numpy/tests 'numpy/*/tests'

FROM tools AS skeleton
COPY core/wordfleet/base_model/model.safetensors /skeleton/opt/wordfleet/wordfleet/base_model/
RUN sh /build.sh create_skeleton state

FROM tools AS code
COPY core client monitoring /opt/wordfleet/
COPY --from=lock /lock/METADATA /opt/wordfleet/wordfleet.dist-info/
RUN sh /build.sh compile_code

FROM ${WORDFLEET_PYTHON_IMAGE} AS base

FROM base
COPY --from=libraries /opt /opt
COPY --from=skeleton /skeleton /
ENV PYTHONPATH=/opt/wordfleet:/opt/libraries PYTHONPYCACHEPREFIX=/opt/bytecode \
    PYTHONDONTWRITEBYTECODE=1 PYTHONUNBUFFERED=1 PYTHONSAFEPATH=1 HOME=/tmp
USER 1000:1000
# Healthy: the trainer is alive, has read its text, and is connected to the aggregator.
HEALTHCHECK --interval=10s --timeout=10s --start-period=5m \
    CMD ["python", "-m", "wordfleet_monitoring", "health", "trainer", "--status", "/run/wordfleet"]
CMD ["wordfleet", "device", "--help"]
COPY --from=code /opt /opt
