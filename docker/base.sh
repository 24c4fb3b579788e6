#!/bin/sh
# usage: base.sh IMAGE
# Makes a Debian 12 base image without a registry, unless the engine has IMAGE already.
set -eu
image=$1

fail() {
    echo "make cluster-base: $*" >&2
    exit 1
}

docker version >/dev/null || fail "needs a Docker Engine that answers"
! docker image inspect "$image" >/dev/null 2>&1 || exit 0
command -v mmdebstrap >/dev/null || fail "needs the system package mmdebstrap"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'exit 1' HUP INT TERM
"$(dirname "$0")/host-settings.sh" "$scratch"
[ -s "$scratch/sources.list" ] ||
    fail "apt knows no Debian mirror; add one to its sources and run apt-get update"
[ "$(id -u)" = 0 ] && mode=root || mode=unshare

# The image keeps nothing of this host, not even the mirror: each build brings its own.
mmdebstrap --quiet --mode=$mode --variant=apt --format=tar \
    --aptopt="$(cat "$scratch/apt.conf")" \
    --dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
    --dpkgopt=force-unsafe-io \
    bookworm - "$(cat "$scratch/sources.list")" >"$scratch/base.tar"
tar --delete -f "$scratch/base.tar" \
    ./etc/apt/sources.list ./etc/apt/apt.conf.d/99mmdebstrap ./etc/hostname ./etc/resolv.conf
docker import "$scratch/base.tar" "$image"
