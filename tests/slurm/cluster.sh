#!/usr/bin/env bash
# Runs a command on the login host of a real Slurm with two nodes, node1 and node2.
#
#     tests/slurm/cluster.sh srun -N2 hostname
#     tests/slurm/cluster.sh bash
#
# The hosts are namespaces, which share the files and cores of this machine and a virtual switch.
# Each node claims 4 CPUs. With CONFINE=1 it has this machine's, and Slurm binds tasks to them.
# Needs root, iproute2, and the Slurm that `make build/slurm` unpacks.
set -euo pipefail
slurm=$(realpath --canonicalize-missing "$(dirname "$0")/../../build/slurm")

fail() {
    echo "cluster.sh: $*" >&2
    exit 1
}

if (($$ != 1)); then
    (($#)) || fail "expected a command, such as: srun -N2 hostname"
    ((EUID == 0)) || fail "needs root, to make namespaces"
    [[ -d $slurm ]] || fail "found no Slurm in $slurm; run: make build/slurm"
    # The script starts again as process 1 of a PID namespace. However that ends, all daemons do.
    exec setpriv --pdeathsig KILL \
        unshare --pid --kill-child --mount-proc --net --ipc --uts bash "$0" "$@"
fi

# All state lies in a /run of our own, and goes with the namespace.
mount -t tmpfs -o mode=755 run /run
mkdir -p /run/{munge,slurm/{state,node1,node2},tmp}
mount -t overlay -o "lowerdir=$slurm/usr:/usr" slurm /usr
export SLURM_CONF=/run/slurm/slurm.conf TMPDIR=/run/tmp PATH=$PATH:/usr/sbin

if [[ ${CONFINE:-} ]]; then
    tasks=task/affinity cpus=$(slurmd -C | grep -o 'CPUs=.*ThreadsPerCore=[0-9]*')
else
    tasks=task/none cpus=CPUs=4
fi
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=login(10.0.0.100)
StateSaveLocation=/run/slurm/state
SlurmdSpoolDir=/run/slurm/%n
SlurmdPidFile=/run/slurm/%n.pid
SlurmdLogFile=/run/slurm/%n.log
TmpFS=$TMPDIR
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
ProctrackType=proctrack/linuxproc
TaskPlugin=$tasks
MpiDefault=none
MailProg=/bin/true
KillWait=2
NodeName=node[1-2] NodeAddr=10.0.0.[1-2] $cpus
PartitionName=all Nodes=ALL Default=YES
END
# No plugin above uses cgroups, but slurmd stops if it has to look for them.
echo CgroupPlugin=cgroup/v1 >/run/slurm/cgroup.conf

# As on Debian, a host's own name leads to its loopback interface.
become() {
    hostname "$1"
    printf '%s\n' '127.0.0.1 localhost' '10.0.0.100 login' '10.0.0.1 node1' '10.0.0.2 node2' |
        sed "s/.* $1\$/127.0.1.1 $1/" >"/run/slurm/$1.hosts"
    mount --bind "/run/slurm/$1.hosts" /etc/hosts
    mount -t tmpfs shm /dev/shm
    mount -t tmpfs tmp "$TMPDIR"
    # MPI finds its interfaces in /sys, which shows the network namespace of whoever mounted it.
    mount -t sysfs sys /sys
    ip address add "10.0.0.$2/24" dev cable
    ip link set lo up
    ip link set cable up
}
export -f become

ip link add cable type bridge
become login 100
mungekey --create --keyfile /run/munge/key
munged --force --key-file /run/munge/key --log-file /run/munge/log --seed-file /run/munge/seed
slurmctld -D >/run/slurm/login.log 2>&1 &
for number in 1 2; do
    exec {started}< <(exec unshare --net --ipc --uts --mount sh -c 'echo $$; exec sleep infinity')
    read -r node <&"$started"
    ip link add "port$number" up master cable type veth peer name cable netns "$node"
    nsenter --target "$node" --net --ipc --uts --mount \
        bash -ec "become node$number $number; exec slurmd -D" >/dev/null 2>"/run/slurm/node$number.start.log" &
done
export -fn become

until [[ $(sinfo --noheader --format '%D %t' 2>/dev/null) == "2 idle" ]]; do
    ((SECONDS < 30)) || fail "the nodes were not ready after 30 s: $(tail /run/slurm/*.log)"
    sleep 0.1
done
"$@"
