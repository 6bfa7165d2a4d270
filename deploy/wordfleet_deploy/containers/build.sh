# The steps that build both images: `sh build.sh STEP ARGUMENTS`.
# Each runs on the builder's own platform, so a cross build needs no emulator.
set -eu
export UV_NO_CACHE=1 PYTHONPYCACHEPREFIX=/opt/bytecode PYTHONDONTWRITEBYTECODE=1

install_tools() {
    python -m pip install --no-cache-dir --disable-pip-version-check uv==0.14.1
}

# EXTRA PACKAGE...: list the extra's locked libraries, without each PACKAGE and its dependencies.
export_requirements() {
    cd /lock
    extra=$1 && shift
    python -m uv export --quiet --frozen --no-dev --no-emit-project --no-header --no-annotate \
        --output-file requirements.txt --extra "$extra" $(printf ' --prune %s' "$@")
    printf 'Metadata-Version: 2.1\nName: wordfleet\nVersion: %s\n' \
        "$(python -m uv version --frozen --short)" > METADATA
}

# PATTERN...: install the requirements for the target platform, and delete matching files.
install_libraries() {
    if [ "$TARGETARCH" = arm64 ]; then machine=aarch64; else machine=x86_64; fi
    python -m uv pip install --no-deps --require-hashes --only-binary :all: \
        --python-platform $machine-manylinux_2_40 --target /opt/libraries -r /requirements.txt
    (cd /opt/libraries && rm -rf bin $*)
    # The base image has no bytecode and can't write any, so its standard library is compiled too.
    compile_bytecode -j0 -x '[-]packages/|/idlelib/|/tests/' \
        /opt/libraries "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
}

# DIRECTORY...: create the launcher, and mount points whose mode 1777 a new volume inherits.
create_skeleton() {
    mkdir -p /skeleton/usr/local/bin
    cd /skeleton
    chmod -R a+rX opt
    mkdir -p -m 1777 "$@"
    printf '#!/bin/sh\nexec python -m wordfleet "$@"\n' > usr/local/bin/wordfleet
    chmod 755 usr/local/bin/wordfleet
}

compile_code() {
    # The base model is in the skeleton's layer, so that a code change does not send it again.
    rm /opt/wordfleet/wordfleet/base_model/model.safetensors
    chmod -R a+rX /opt/wordfleet
    compile_bytecode /opt/wordfleet
}

compile_bytecode() {
    python -m compileall -q --invalidation-mode checked-hash "$@"
}

"$@"
