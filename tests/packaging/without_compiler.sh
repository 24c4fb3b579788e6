#!/bin/sh
# usage: unshare --map-root-user --mount without_compiler.sh COMMAND...
# Runs a command in a mount namespace from which compilers, linkers and C headers are gone.
set -eu
for folder in $(echo "$PATH" | tr : ' ') /usr/bin; do
    for name in cc c++ gcc g++ clang clang++ tcc as ld; do
        for tool in "$folder/$name" "$folder/$name"-[0-9]* "$folder"/*-linux-gnu-"$name"; do
            [ ! -f "$tool" ] || mount --bind /dev/null "$tool"
        done
    done
done
for folder in /usr/include /usr/lib/gcc /usr/libexec/gcc; do
    [ ! -d "$folder" ] || mount -t tmpfs none "$folder"
done
exec "$@"
