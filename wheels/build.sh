#!/bin/sh
# usage: wheels/build.sh [PYTHON...]
# Writes to dist/ the sdist, and from it a manylinux wheel for each Python. Without arguments those
# are the python3.N on the PATH that pyproject.toml lists and that work. Needs build, auditwheel and
# patchelf beside the `python` of the PATH, which `make wheels` arranges.
set -eu

fail() {
    echo "make wheels: $*" >&2
    exit 1
}

# A wheel is named after the ABI, so a free-threaded build or PyPy gives no version.
version_of() {
    "$1" -c "import sysconfig; print(sysconfig.get_config_var('SOABI'))" 2>/dev/null |
        sed -n 's/^cpython-3\([0-9]*\)-.*/3.\1/p'
}

supported=$(sed -n 's/.*"Programming Language :: Python :: \(3\.[0-9]*\)",/\1/p' pyproject.toml | xargs)
if [ $# = 0 ]; then
    for version in $supported; do
        if [ "$(version_of "python$version")" = "$version" ]; then
            set -- "$@" "python$version"
        else
            echo "No wheel for Python $version: the PATH has no python$version that works"
        fi
    done
    [ $# != 0 ] || fail "found none of Python $supported; WHEEL_PYTHONS names others"
fi
for python; do
    case " $supported " in
    *" $(version_of "$python") "*) ;;
    *) fail "expected CPython $supported with the GIL, but '$python' is another or does not run" ;;
    esac
    "$python" -c "import os, sysconfig; os.stat(sysconfig.get_path('include') + '/Python.h')" \
        2>/dev/null || fail "'$python' lacks its headers. On Debian and Ubuntu: apt install python3-dev"
done

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'exit 1' HUP INT TERM

logged() {
    "$@" >"$scratch/log" 2>&1 || {
        cat "$scratch/log" >&2
        fail "this failed: $*"
    }
}

# Python's own command for linking would write this machine's library folders into the wheel.
export LDSHARED="${CC:-cc} -shared -Wl,--strip-all"
if [ "$(uname -m)" = x86_64 ]; then
    logged ${CC:-cc} -shared -fPIC -nostdlib wheels/old_pthread.c -o "$scratch/libpthread.so.0" \
        -Wl,-soname,libpthread.so.0,--version-script=wheels/old_pthread.map
    LDSHARED="$LDSHARED -Wl,--push-state,--no-as-needed,$scratch/libpthread.so.0,--pop-state"
fi

mkdir -p dist
logged python -m build --sdist --outdir "$scratch"
sdist=$(echo "$scratch"/*.tar.gz)
cp "$sdist" dist
echo "dist/${sdist##*/}"

for python; do
    rm -rf "$scratch/plain" "$scratch/repaired"
    logged python -m pip --python "$(command -v "$python")" wheel --no-deps \
        --wheel-dir "$scratch/plain" "$sdist"
    logged auditwheel repair --wheel-dir "$scratch/repaired" "$scratch"/plain/*.whl
    wheel=$(basename "$scratch"/repaired/*.whl)
    # pip would choose an earlier build of this release if that had the tag of a newer glibc.
    rm -f dist/"${wheel%%-manylinux*}"-*.whl
    cp "$scratch/repaired/$wheel" dist
    echo "dist/$wheel"
done
