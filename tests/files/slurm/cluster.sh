# Starts a Slurm of four nodes with all its files in ./slurm, and runs the script $1 on it.
# It must be the first process of new network, host name and process namespaces.
set -eu
[ $$ = 1 ]
export PATH=$PWD/bin:/usr/sbin:/usr/bin:/sbin:/bin
unset "${!SLURM@}" "${!SBATCH@}" "${!SRUN@}"
state=$PWD/slurm
export SLURM_CONF=$state/slurm.conf
mkdir "$state"
trap '[ $? = 0 ] || tail -n 25 "$state"/*.log ./*/slurm-*.out >&2' EXIT

hostname localhost
ip link set lo up
# Without a second address, the C library finds none for Slurm to use.
ip address add 127.0.0.2/8 dev lo

(umask 077 && head -c 128 /dev/urandom >"$state/munge.key")
munged --force --key-file="$state/munge.key" --socket="$state/munge" --pid-file="$state/munge.pid" \
  --log-file="$state/munge.log" --seed-file="$state/munge.seed"

touch "$state"/gpu{0,1}
echo "Name=gpu File=$state/gpu[0-1]" >"$state/gres.conf"
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$state/munge,cred_expire=5
StateSaveLocation=$state/saved
SlurmctldPidFile=$state/controller.pid
SlurmctldLogFile=$state/controller.log
SlurmdSpoolDir=$state/%n
SlurmdPidFile=$state/%n.pid
SlurmdLogFile=$state/%n.log
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
GresTypes=gpu
KillWait=5
NodeName=n[1-4] NodeHostname=localhost NodeAddr=127.0.0.1 Port=[7001-7004] CPUs=32 Gres=gpu:2
PartitionName=all Nodes=ALL Default=YES
END
slurmctld
for node in n1 n2 n3 n4; do slurmd -N $node; done
until [ "$(sinfo --noheader --states=idle --format=%D)" = 4 ]; do sleep 0.2; done
bash -eux "$1"
