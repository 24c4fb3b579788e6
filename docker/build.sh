#!/bin/sh
# usage: build.sh [bare]
# Builds the image `mpjpy`, or `mpjpy-bare`, from BASE_IMAGE, PACKAGES and OPTIMIZE, and prints its ID.
set -eu
root=$(cd "$(dirname "$0")/.." >/dev/null && pwd)

fail() {
    echo "make cluster: $*" >&2
    exit 1
}

command -v docker >/dev/null || fail "needs Docker, but found no docker command"
docker version >/dev/null || fail "needs a Docker Engine that answers"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'exit 130' HUP INT TERM
"$root/docker/host-settings.sh" "$scratch/host"
if [ "${1:-}" = bare ]; then
    tag=mpjpy-bare recipe=docker/bare.Dockerfile
    set -- --exclude './.*' --exclude ./build --exclude ./dist . .ci
else
    tag=mpjpy recipe=docker/Dockerfile
    set -- $recipe docker/image setup.py pyproject.toml README.md LICENSE mpjpy transports launch
fi
tar -c -f "$scratch/context.tar" --exclude '*.so' --exclude __pycache__ --exclude '*.egg-info' \
    -C "$root" "$@" -C "$scratch" host

set -- --build-arg "PACKAGES=${PACKAGES:-}" --build-arg "OPTIMIZE=${OPTIMIZE:-}"
[ -z "${BASE_IMAGE:-}" ] || set -- "$@" --build-arg "BASE_IMAGE=$BASE_IMAGE"
for proxy in http_proxy https_proxy no_proxy HTTP_PROXY HTTPS_PROXY NO_PROXY; do
    ! printenv $proxy >/dev/null || set -- "$@" --build-arg $proxy
done

echo "Building the image; the first time takes some minutes." >&2
# On the host's network, the build also reaches a proxy or a mirror on localhost.
if ! docker build --network host --force-rm --tag $tag --iidfile "$scratch/id" \
    --file $recipe "$@" - <"$scratch/context.tar" >"$scratch/log" 2>&1; then
    tail -n 40 "$scratch/log" >&2
    fail "the image did not build. If its base could not be pulled, run" \
        "\`make cluster-base\` and add BASE_IMAGE=mpjpy-base"
fi
cat "$scratch/id"
echo
