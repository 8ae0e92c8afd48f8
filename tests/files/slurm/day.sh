# What a user does with the manual's scripts, and what befalls the jobs.
await() { (set +x && until eval "$1"; do sleep 0.2; done); }
mkdir array nodes
cp analysis.toml array.sh array
cp analysis.toml nodes.sh nodes

cd nodes
sbatch nodes.sh
await '[ -z "$(squeue --noheader)" ]'

cd ../array
# Two tasks have some events behind them, and will be running when something befalls them.
for task in 3 5; do
  beamfence analysis.toml --shard $task/16 --set process.threads=1 --streams 1 --duration 1ms
  touch hold.$task
done
. ../submit.sh
await "grep -qs ready slurm-${job}_3.out && grep -qs ready slurm-${job}_5.out"
# Slurm looks at time limits only twice a minute, so the warning is sent from here.
scancel --signal="$(grep -oP -- '--signal=\K\w+' array.sh)" "${job}_3"
scancel "${job}_5"
await '[ -z "$(squeue --noheader)" ]'
[ "$(grep -c 'resuming after' "slurm-${job}_3.out")" = 2 ]
[ ! -e histograms.json ]

. ../submit.sh
await '[ -z "$(squeue --noheader)" ]'
grep 'resuming after' "slurm-${job}_5.out"
[ "$(grep -l 'finished already' slurm-"$job"_*.out | wc -l)" = 15 ]
