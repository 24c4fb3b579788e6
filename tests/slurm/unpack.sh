#!/usr/bin/env bash
# usage: unpack.sh ROOT
# Unpacks Debian's Slurm into ROOT. Installed, it would add users and start daemons, its client would
# replace another `sinfo`, and every launcher on this machine would find an `srun`.
set -euo pipefail
root=$(realpath --canonicalize-missing "$1")
packages=(slurmctld slurmd slurm-client slurm-wlm-basic-plugins munge libpmix2)

rm -rf "$root" "$root.partial"
mkdir -p "$root.partial/packages"
cd "$root.partial/packages"
# The libraries that this machine lacks come too.
lacking=$(apt-get install --simulate --no-install-recommends "${packages[@]}" |
    sed -n 's/^Inst \(lib[^ ]*\) .*/\1/p')
# shellcheck disable=SC2086
apt-get download -qq -o APT::Sandbox::User="$(id -un)" $(printf '%s\n' "${packages[@]}" $lacking | sort -u)
for package in *.deb; do dpkg-deb --extract "$package" ..; done
cd ..
rm -r packages

# Debian makes the first links in scripts, which do not run, and the last in a package of headers.
for daemon in usr/sbin/slurm*-wlm; do ln -s "${daemon##*/}" "${daemon%-wlm}"; done
for library in usr/lib/*/pmix2/lib/libpmix.so.2.*; do
    ln -s "${library##*/}" "${library%/*}/libpmix.so"
done
mv "$root.partial" "$root"
