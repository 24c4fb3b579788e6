#!/bin/sh
# usage: tests/packaging/versions.sh oldest|newest [ARGUMENT OF MAKE...]
# Runs make, by default `make test`, on the oldest or the newest versions that pyproject.toml claims.
# The Python comes from conda-forge. It and a copy of the checkout stay in build/oldest or build/newest.
set -eu
age=${1:-}
case $age in
oldest | newest) shift ;;
*) sed -n 's/^# usage/usage/p' "$0" >&2 && exit 2 ;;
esac
[ $# != 0 ] || set -- test
command -v micromamba >/dev/null || { echo "$0: needs micromamba on the PATH" >&2 && exit 1; }

cd "$(dirname "$0")/../.."
prefix=$PWD/build/$age/python
copy=$PWD/build/$age/checkout
pythons=$(sed -n 's/.*"Programming Language :: Python :: \(3\.[0-9]*\)",/\1/p' pyproject.toml)

create() {
    [ -x "$prefix/bin/pip" ] ||
        micromamba create --quiet --yes --prefix "$prefix" --override-channels -c conda-forge pip "$@"
}

# The copy has extensions of its own. It keeps the files' times, so they are rebuilt only if need be.
mkdir -p "$copy"
find "$copy" \( -name '.venv*' -o -name build \) -path "$copy/*" -prune -o -name '*.py' -exec rm {} +
tar -c --exclude '*.so' --exclude __pycache__ --exclude '*.egg-info' --exclude ./build \
    --exclude ./dist --exclude ./.git --exclude './.venv*' . | tar -x -C "$copy"
cd "$copy"

if [ "$age" = newest ]; then
    create "python=$(echo "$pythons" | tail -n 1)"
    exec make PYTHON="$prefix/bin/python" "$@"
fi

# pip cannot build this mpi4py, so it comes from conda-forge too, with an Open MPI of its time.
create "python=$(echo "$pythons" | head -n 1)" "$(grep ^mpi4py tests/packaging/oldest.txt)" openmpi
export PATH="$prefix/bin:$PATH"
# Its InfiniBand plugin would complain of a missing library on the stderr that tests read.
export OMPI_MCA_mca_base_component_show_load_errors=0
# Building needs a newer NumPy than running does, so it has an environment of its own.
PIP_CONSTRAINT=$copy/tests/packaging/oldest-build.txt make PYTHON=python VENV=.venv-build extensions
touch --reference=pyproject.toml "$prefix/installed-build"
make_there() { make PYTHON=python VENV="$prefix" MPI= "$@"; }
(export PIP_CONSTRAINT="$copy/tests/packaging/oldest.txt" && make_there "$prefix/installed-test")
make_there "$@"
