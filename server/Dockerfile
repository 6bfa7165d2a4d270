# The aggregator, with TensorFlow. For linux/amd64 and linux/arm64.
# build.sh holds the steps, and explains them.

ARG WORDFLEET_PYTHON_IMAGE=python:3.14.8-slim-trixie
ARG WORDFLEET_BUILDER_IMAGE=${WORDFLEET_PYTHON_IMAGE}

FROM --platform=$BUILDPLATFORM ${WORDFLEET_BUILDER_IMAGE} AS tools
COPY deploy/wordfleet_deploy/containers/build.sh /
RUN sh /build.sh install_tools

FROM tools AS lock
COPY pyproject.toml uv.lock /lock/
RUN sh /build.sh export_requirements server libclang pandas uv

FROM tools AS libraries
ARG TARGETARCH
COPY --from=lock /lock/requirements.txt /
RUN sh /build.sh install_libraries tensorflow/include

# /fleet holds the mount points of the volumes that the emulated fleet's first step fills.
FROM tools AS skeleton
COPY core/wordfleet/base_model/model.safetensors /skeleton/opt/wordfleet/wordfleet/base_model/
RUN sh /build.sh create_skeleton runs cache $(printf 'fleet/%s ' authority aggregator-keys order \
    prometheus-settings prometheus-data grafana-settings \
    $(seq -f pi%g-keys 100) $(seq -f pi%g-text 100))

FROM tools AS code
COPY core client server monitoring deploy /opt/wordfleet/
COPY --from=lock /lock/METADATA /opt/wordfleet/wordfleet.dist-info/
RUN sh /build.sh compile_code

FROM ${WORDFLEET_PYTHON_IMAGE}
COPY --from=libraries /opt /opt
COPY --from=skeleton /skeleton /
ENV PYTHONPATH=/opt/wordfleet:/opt/libraries PYTHONPYCACHEPREFIX=/opt/bytecode \
    PYTHONDONTWRITEBYTECODE=1 PYTHONUNBUFFERED=1 PYTHONSAFEPATH=1 HOME=/tmp \
    XDG_CACHE_HOME=/cache MPLCONFIGDIR=/cache/matplotlib
USER 1000:1000
# Healthy: the ports for devices and for metrics both answer over mutual TLS.
HEALTHCHECK --interval=10s --timeout=10s --start-period=2m \
    CMD ["python", "-m", "wordfleet_monitoring", "health", "aggregator", "--keys", "/keys"]
CMD ["wordfleet", "aggregator", "--help"]
COPY --from=code /opt /opt
