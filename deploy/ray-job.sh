#!/usr/bin/env bash
# Submit a sweep to a running Ray cluster, and follow its log.
#
#   deploy/ray-job.sh http://HEAD:8265 space.toml /shared/runs/first [options of explorer sweep]
#
# The space file's folder is uploaded, so keep its includes there and little else. The run folder is written on
# the head node. Submitting again resumes it. Every node needs explorer; the head and this machine also need
# ray[default].
set -euo pipefail

if [[ $# -lt 3 ]]; then
    echo "usage: $0 http://HEAD:8265 SPACE /RUN/ON/THE/HEAD [options of explorer sweep]" >&2
    exit 2
fi
dashboard=$1 space=$2 out=$3
shift 3
if [[ $out != /* ]]; then
    echo "error: $out must be an absolute path, as Ray deletes a job's working folder" >&2
    exit 2
fi

exec ray job submit --address "$dashboard" --working-dir "$(dirname "$space")" -- \
    python -m explorer sweep "$(basename "$space")" --out "$out" --address auto --resume "$@"
