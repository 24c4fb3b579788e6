#!/bin/sh
# usage: cluster.sh ARGS...
# Starts a cluster, runs a job on it and removes it. docs/containers.md describes the variables.
# CLUSTER_IMAGE names an image to use in place of building one.
set -eu
here=$(cd "$(dirname "$0")" >/dev/null && pwd)

fail() {
    printf 'make cluster: %s\n' "$*" >&2
    exit 1
}

check_count() {
    case $2 in
    0* | *[!0-9]* | ?????*) fail "$1 must be a whole number from 1 to 9999, not '$2'" ;;
    esac
}

# Not every shell expands the tilde in `make cluster DATA=~/data`.
absolute() {
    case $1 in
    /*) printf %s "$1" ;;
    "~" | "~/"*) printf %s "$HOME${1#"~"}" ;;
    *) printf %s "$PWD/$1" ;;
    esac
}

owner() {
    ls -Lldn "$1" | awk 'NR == 1 { print $3 ":" $4 }'
}

nodes=${NODES:-4} ranks_per_node=${RANKS_PER_NODE:-1}
check_count NODES "$nodes"
check_count RANKS_PER_NODE "$ranks_per_node"

# The ranks run as the caller, who then owns what they write. For root, they run as the image's
# user where the files allow it, or else as the files' owner.
overrides=
user=$(id -u):$(id -g)
[ "$(id -u)" != 0 ] || user=10001:10001

if [ -n "${SCRIPT:-}" ]; then
    script=$(absolute "$SCRIPT")
    [ -f "$script" ] && [ -r "$script" ] || fail "SCRIPT must be a readable file, not '$SCRIPT'"
    [ ! -L "$script" ] || script=$(readlink -f "$script")
    CLUSTER_SCRIPT_FOLDER=$(cd -P "$(dirname "$script")" && pwd)
    export CLUSTER_SCRIPT_FOLDER
    overrides=script
    if [ "$(id -u)" = 0 ] &&
        [ -n "$(find "$CLUSTER_SCRIPT_FOLDER" "$script" -prune ! -perm -o=r -print)" ]; then
        user=$(owner "$script")
    fi
    # Under mpi4py's runner, a rank that raises ends the others even if it never called mpjpy.
    set -- -m mpi4py "/script/$(basename "$script")" "$@"
else
    set -- -m mpjpy.app "$@"
fi

if [ -n "${DATA:-}" ]; then
    CLUSTER_DATA=$(cd -P "$(absolute "$DATA")" 2>/dev/null && pwd) ||
        fail "DATA must be a folder that exists, not '$DATA'"
    export CLUSTER_DATA
    overrides="$overrides data"
    [ "$(id -u)" != 0 ] || user=$(owner "$CLUSTER_DATA")
fi

command -v docker >/dev/null || fail "needs Docker, but found no docker command"
engine=$(docker info --format '{{.SecurityOptions}}') && docker version >/dev/null ||
    fail "needs a Docker Engine that answers"
if docker compose version >/dev/null 2>&1; then
    compose='docker compose'
elif command -v docker-compose >/dev/null; then
    compose=docker-compose
else
    fail "needs Docker Compose, but found neither \`docker compose\` nor docker-compose"
fi

# A rootless engine maps user 0, and no other, to the caller.
case $engine in *rootless*) user=0:0 ;; esac
[ "${user%:*}" != 0 ] || overrides="$overrides root"

[ -n "${CLUSTER_IMAGE:-}" ] || CLUSTER_IMAGE=$("$here/build.sh")
export CLUSTER_IMAGE CLUSTER_UID="${user%:*}" CLUSTER_GID="${user#*:}"

name=mpjpy-$(od -An -N6 -tx1 /dev/urandom | tr -d ' ')
label=label=com.docker.compose.project=$name

# Out of reach of Ctrl-C: cut short, Compose can leave the engine making a container that the
# removal then misses. The shell runs its traps only afterwards.
compose() {
    for override in $overrides; do
        set -- --file "$here/overrides/$override.yaml" "$@"
    done
    said=$($(command -v setsid) $compose --project-name "$name" --file "$here/compose.yaml" "$@" \
        2>&1 </dev/null) || { printf '%s\n' "$said" >&2 && return 1; }
}

remove() {
    trap '' HUP INT PIPE QUIT TERM
    compose down --volumes --timeout 0 || fail "could not remove the cluster $name"
    wait
}
trap remove EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 131' QUIT
trap 'exit 141' PIPE
trap 'exit 143' TERM

echo "Starting $name: NODES=$nodes, RANKS_PER_NODE=$ranks_per_node, user $user." >&2
compose up --detach --scale "node=$nodes" || fail "the containers did not start"
first=$(docker ps --quiet --filter "$label" | sed -n 1p)
[ -n "$first" ] || {
    for container in $(docker ps --all --quiet --filter "$label"); do docker logs "$container"; done >&2
    fail "the containers stopped as soon as they started"
}

# In the background, since a shell runs no trap while it waits for a command in the foreground.
{
    docker exec --interactive $(env | sed -nE 's/^(MPJPY_[A-Z_]+)=.*/--env \1/p') "$first" \
        cluster-user cluster-run "$nodes" "$ranks_per_node" python "$@" <&3 &
} 3<&0
job=$! ticks=0
# mpirun notices when another container freezes, but not when its own does.
while kill -0 $job 2>/dev/null; do
    sleep 0.2
    [ $(((ticks += 1) % 75)) != 0 ] ||
        [ -z "$(docker ps --quiet --filter "id=$first" --filter status=paused)" ] ||
        fail "lost the container $first, which is paused"
done
wait $job && status=0 || status=$?
# The engine lists a killed container as running for a moment longer, so each one is asked.
if [ $status -gt 128 ]; then
    for container in $(docker ps --all --filter "$label" --format '{{.Names}}'); do
        docker exec "$container" test -e /sys/class/net/eth0 >/dev/null 2>&1 ||
            echo "make cluster: lost the container $container during the job" >&2
    done
fi
exit $status
