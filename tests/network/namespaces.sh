#!/usr/bin/env bash
# Runs a job on pretend hosts, which share only files and virtual cables.
#
#     tests/network/namespaces.sh bench patterns     an mpjpy command
#     tests/network/namespaces.sh program.py ARGS    or a Python program
#
# RANKS has the number of ranks of each host (default: "1 1"). PYTHON chooses the interpreter, and
# with it the MPI (default: the project's .venv). The run fails unless MIN_BYTES cross the first
# host's cable each way (default: 1000000). Needs root and iproute2.
set -euo pipefail

fail() {
    echo "namespaces.sh: $*" >&2
    exit 1
}

if (($$ != 1)); then
    (($#)) || fail "expected an mpjpy command, such as: bench patterns"
    ((EUID == 0)) || fail "needs root, to make network namespaces"
    command -v ip >/dev/null || fail "needs the ip command; install iproute2"
    [[ ${MIN_BYTES:-0} =~ ^[0-9]+$ ]] || fail "MIN_BYTES must be a whole number, not $MIN_BYTES"
    [[ ${RANKS:-1 1} =~ ^[1-9][0-9]*(\ [1-9][0-9]*)+$ ]] ||
        fail "RANKS must have a count for each of two or more hosts, such as '2 1', not '$RANKS'"
    # The script starts again as the first host, and as process 1 of its own PID namespace. However
    # that process ends, the kernel ends every rank and daemon, and drops the nameless namespaces.
    scratch=$(mktemp -d)
    trap 'kill -KILL $(jobs -p) 2>/dev/null || true; wait 2>/dev/null; rm -rf "$scratch"' EXIT
    TMPDIR=$scratch setpriv --pdeathsig KILL \
        unshare --pid --kill-child --mount-proc --net --ipc --uts bash "$0" "$@" &
    wait $!
    exit
fi

python=$(command -v "${PYTHON:-$(dirname "$0")/../../.venv/bin/python}") ||
    fail "found no interpreter; set PYTHON"
python=$(realpath --no-symlinks "$python")
mpiexec=$(PATH=$(dirname "$python"):$PATH command -v mpiexec) || fail "found no mpiexec"
[[ $1 == *.py ]] || set -- -m mpjpy_launch "$@"

read -ra counts <<<"${RANKS:-1 1}"
echo '127.0.0.1 localhost' >"$TMPDIR/hosts"
mount --bind "$TMPDIR/hosts" /etc/hosts
pids=([1]=$$) slots= size=0
for ((host = 1; host <= ${#counts[@]}; host++)); do
    echo "10.0.0.$host host$host" >>/etc/hosts
    slots+=${slots:+,}host$host:${counts[host - 1]}
    size=$((size + counts[host - 1]))
    if ((host > 1)); then
        exec {started}< <(exec unshare --net --ipc --uts --mount sh -c 'echo $$; exec sleep infinity')
        read -r "pids[host]" <&"$started"
    fi
done

if ((${#pids[@]} == 2)); then
    ip link add cable type veth peer name cable netns "${pids[2]}"
else
    exec {started}< <(exec unshare --net sh -c 'echo $$; exec sleep infinity')
    read -r switch <&"$started"
    nsenter --target "$switch" --net ip link add switch up type bridge
    for host in "${!pids[@]}"; do
        nsenter --target "$switch" --net \
            ip link add "port$host" up master switch type veth peer name cable netns "${pids[host]}"
    done
fi

# MPI finds its interfaces in /sys, which shows the network namespace of whoever mounted it.
set_up='hostname host$0 && mount -t tmpfs shm /dev/shm && mount -t sysfs sys /sys &&
    ip address add 10.0.0.$0/24 dev cable && ip link set lo up && ip link set cable up'
for host in "${!pids[@]}"; do
    nsenter --target "${pids[host]}" --net --ipc --uts --mount sh -c "$set_up" "$host"
done
for pid in "${pids[@]}"; do
    until [[ $(nsenter --target "$pid" --net ip link show cable) == *"state UP"* ]]; do
        sleep 0.05
    done
done

cat >"$TMPDIR/remote" <<END
#!/bin/bash
$(declare -p pids)
exec nsenter --target "\${pids[\${1#host}]}" --net --ipc --uts --mount sh -c "\${*:2}"
END
chmod +x "$TMPDIR/remote"

if [[ $("$mpiexec" --version) == *HYDRA* ]]; then
    # MPICH's other netmod, UCX, can hang over TCP in a receive from any source.
    export MPIR_CVAR_CH4_NETMOD=${MPIR_CVAR_CH4_NETMOD:-ofi}
    export FI_PROVIDER=${FI_PROVIDER:-tcp} FI_TCP_IFACE=cable UCX_TLS=tcp,self
    flags=(-launcher rsh -launcher-exec "$TMPDIR/remote" -iface cable -hosts "$slots")
else
    # Each host would bind its rank to its first core, and that is the same core. Only the
    # old name of the shared-memory transport, vader, is known to both Open MPI 4 and 5.
    flags=(--allow-run-as-root --bind-to none --host "$slots" --mca plm_rsh_no_tree_spawn 1
        --mca plm_rsh_agent "$TMPDIR/remote" --mca pml ob1 --mca btl tcp,vader,self)
fi
"$mpiexec" "${flags[@]}" -n "$size" "$python" "$@"

received=$(</sys/class/net/cable/statistics/rx_bytes)
sent=$(</sys/class/net/cable/statistics/tx_bytes)
echo "the cable carried $sent bytes out and $received back"
least=${MIN_BYTES:-1000000}
((sent >= least && received >= least)) ||
    fail "expected at least $least bytes each way; the data took another route, or lower MIN_BYTES"
