# Compose and buildx, mmdebstrap for the locally built base images, and qemu for the ARM64 image.
if ! command -v mmdebstrap >/dev/null || ! command -v qemu-aarch64-static >/dev/null; then
    apt-get update -qq
    apt-get install -y -qq --no-install-recommends mmdebstrap debian-archive-keyring qemu-user-static
fi
if ! docker compose version >/dev/null 2>&1 || ! docker buildx version >/dev/null 2>&1; then
    # conda-forge's buildx doesn't know its own version, and Compose 5 refuses it for that.
    micromamba create -q -y --no-deps -p /opt/wordfleet-docker -c conda-forge \
        docker-compose=2.40.1 docker-buildx=0.34.1
    mkdir -p /usr/local/lib/docker/cli-plugins
    ln -sf /opt/wordfleet-docker/bin/docker-{compose,buildx} /usr/local/lib/docker/cli-plugins/
fi
