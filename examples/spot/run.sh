#!/usr/bin/env bash
# Three workers on this machine, each under a torchrun of its own, as on three spot nodes. One is
# killed. The others go on, and it joins them again once torchrun has restarted it.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
port=${PORT:-29600}

python "$here/store.py" "$port" &
trap 'kill $(jobs -p) 2>/dev/null' EXIT

worker() {
    python -m torch.distributed.run --standalone --local-addr 127.0.0.1 --max-restarts 100 \
        "$here/train.py" 127.0.0.1 "$port" "$@"
}
worker &
first=$!
worker &
second=$!
worker --die-at 20
wait "$first" "$second"
