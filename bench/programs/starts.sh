#!/usr/bin/env bash
# Starts ./start in each state of the hook, in turns, beside tests/slurm. The argument is the number of rounds.
# Each line has the launcher, the state, the time of the command, and the two times that the program prints.
set -euo pipefail

if [ -z "${SLURM_JOB_ID:-}" ]; then
    rankwised --database-url sqlite://store.db 2>log &
    export DAEMON=$!
    until grep -q listening log; do sleep 0.1; done
    # Each node has two CPUs for its eight tasks, and rankwise is told of eight.
    sed s/CoresPerSocket=2/CoresPerSocket=8/ slurm/slurm.conf >nodes.conf
    rankwise machine import test slurm/topology.conf --slurm-conf nodes.conf >/dev/null
    exec sbatch --quiet --wait --output times --error errors --nodes 8 --ntasks 64 --exclusive --overcommit "$0" "$@"
fi

timed() {
    local launcher=$1 state=$2 asked=$EPOCHREALTIME
    shift 2
    echo "$launcher,$state,$asked $(env "$@" "$launcher" ./start)"
}

rankwise machine mode test on >/dev/null
srun ./start >/dev/null
for _ in $(seq "$1"); do
    for launcher in srun mpirun; do
        timed "$launcher" "No hook" RANKWISE_UNHOOKED=1 "PATH=${PATH#*:}"
        timed "$launcher" Placed
    done
    timed srun "The daemon is down" RANKWISE_SERVER=127.0.0.1:1
    kill -STOP "$DAEMON"
    timed srun "The daemon is frozen"
    timed srun "The next step of that outage"
    kill -CONT "$DAEMON"
    rm "$TMPDIR"/.rankwise-outage-*
    rankwise machine mode test off >/dev/null
    timed srun "The mode is off"
    rankwise machine mode test on >/dev/null
done
rankwise stats --json >stats.json
