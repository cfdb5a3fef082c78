#!/usr/bin/env bash
# Sweep on a Slurm allocation: a Ray node on each machine, and the driver on the first.
#
#   sbatch --nodes 4 deploy/slurm.sbatch space.toml runs/first --trials 200000 --islands 256
#
# Submit it from an environment with explorer that every node can read. After a time limit or a preemption,
# the same command resumes the run.
#SBATCH --job-name=explorer
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --time=01:00:00
#SBATCH --requeue
set -euo pipefail

if [[ $# -lt 2 ]]; then
    echo "usage: sbatch $0 SPACE RUN [options of explorer sweep]" >&2
    exit 2
fi
space=$1 out=$2
shift 2

# A token for this job alone; srun hands it to every node.
RAY_AUTH_TOKEN=$(python -c "import secrets; print(secrets.token_hex(32))")
export RAY_AUTH_TOKEN RAY_USAGE_STATS_ENABLED=0

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
port=${RAY_PORT:-6379}
address=${nodes[0]}:$port
node=(ray start --block --num-cpus "$SLURM_CPUS_ON_NODE" --num-gpus 0)

steps=()
trap 'kill "${steps[@]}" 2>/dev/null || true; wait' EXIT

srun --nodes 1 --ntasks 1 --nodelist "${nodes[0]}" "${node[@]}" --head --port "$port" --include-dashboard false &
steps+=($!)

# Wait until the head has a node that the driver can attach to, for two minutes at most.
until [[ $(ray status --address "$address" 2>/dev/null) == *" CPU"* ]]; do
    if ((SECONDS > 120)) || ! kill -0 "${steps[0]}" 2>/dev/null; then
        echo "error: the Ray head did not start at $address" >&2
        exit 1
    fi
    sleep 2
done

# The sweep takes on the other nodes as they join.
for name in "${nodes[@]:1}"; do
    srun --nodes 1 --ntasks 1 --nodelist "$name" "${node[@]}" --address "$address" &
    steps+=($!)
done

explorer sweep "$space" --out "$out" --address "$address" --resume "$@"
