#!/usr/bin/env bash
# usage: bootstrap.sh ARCH TRIPLET ROOT
# Unpacks Debian 12's Python for ARCH into ROOT. No program of that architecture runs here.
set -euo pipefail
arch=$1 triplet=$2 root=$3

mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
if [[ -z $mirror ]]; then
    echo "apt knows no Debian mirror; add one to its sources and run apt-get update" >&2
    exit 1
fi
((EUID == 0)) && mode=root || mode=unshare

rm -rf "$root" "$root.partial"
mkdir -p "$(dirname "$root")"
mmdebstrap --quiet --mode=$mode --variant=extract --arch="$arch" --skip=check/qemu --format=tar \
    --include=python3,python3-numpy,python3-msgpack,python3-zmq,libpython3-dev \
    bookworm - "$mirror" | (mkdir "$root.partial" && tar -x -C "$root.partial" --exclude ./dev)
# Debian makes these links in scripts, which do not run.
ln -s blas/libblas.so.3 lapack/liblapack.so.3 "$root.partial/usr/lib/$triplet/"
mv "$root.partial" "$root"
