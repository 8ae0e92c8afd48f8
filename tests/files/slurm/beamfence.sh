#!/bin/bash
# beamfence, but a task of an array that has a file `hold.TASK` waits, once, until it is told to stop.
if ! rm "hold.${SLURM_ARRAY_TASK_ID:-}" 2>/dev/null; then
  exec "$BINARY" "$@"
fi
log=slurm-${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID.out
exec "$BINARY" "$@" --rendezvous < <(
  trap '' USR1 TERM
  exec 2>/dev/null
  until grep -q 'stopping after' "$log"; do sleep 0.1; done
)
