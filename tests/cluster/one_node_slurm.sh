#!/usr/bin/env bash
# Runs a one-node Slurm cluster on loopback until it is stopped. It needs root, and Debian's slurm-wlm and munge.
#
#   tests/cluster/one_node_slurm.sh FOLDER &
#   export SLURM_CONF=FOLDER/slurm.conf
#
# Jobs in the partition `urgent` pre-empt those in `main`. Everything it writes is in FOLDER.
set -euo pipefail
mkdir -p "$1"/{state,spool}
cd "$1"
node=$(hostname -s)
port=${SLURM_TEST_PORT:-16817}
if ! getent ahostsv4 "$node" | grep -q '^127\.'; then
    echo "The daemons listen on the address of $node, which is not a loopback one." >&2
    exit 1
fi

cat > slurm.conf <<CONF
ClusterName=loopback
SlurmctldHost=$node
SlurmctldPort=$port
SlurmdPort=$((port + 1))
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
AuthInfo=socket=$PWD/munge.socket,cred_expire=10
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool
SlurmctldPidFile=$PWD/slurmctld.pid
SlurmdPidFile=$PWD/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait=5
NodeName=$node CPUs=2
PartitionName=main Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2
CONF
export SLURM_CONF=$PWD/slurm.conf

trap 'kill $(jobs -p); wait' EXIT
mungekey --create --force --keyfile=munge.key
munged --foreground --force --key-file="$PWD/munge.key" --socket="$PWD/munge.socket" \
    --pid-file="$PWD/munged.pid" --seed-file="$PWD/munged.seed" 2> munged.log &
for _ in {1..50}; do [ -S munge.socket ] || sleep 0.1; done
slurmctld -D 2> slurmctld.log &
slurmd -D 2> slurmd.log &
wait -n
