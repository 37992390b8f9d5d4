# shellcheck shell=bash disable=SC2154
# The steps of tests/languages.sh in which a job runs on the simulated driver, and its policy is swapped.

eventually() {
    for _ in {1..1200}; do
        "$@" >/dev/null 2>&1 && return
        sleep 0.1
    done
    tail ./*.log >&2
    fail "timed out: $*"
}

# Starts a job that keeps the simulated GPU busy until stop_job. Its messages go to job.log.
start_job() {
    rm -f stop job.log
    { printf 'request\nrequest\nbatch\n' && until [[ -e stop || ! -d $work ]]; do sleep 0.1; done; } |
        "$cugate" run --simulated-gpu "$@" -- "$cugate" demo-program >job.log 2>&1 &
    job=$!
    eventually grep -qx 0 job.log
}

stop_job() {
    touch stop
    wait "$job" || { cat job.log >&2 && fail "the job failed"; }
}

# swaps POLICY [POLICY PATTERN]...: one job runs under each policy in turn, and each successor logs its pattern.
swaps() {
    cp "$1" live.wasm
    start_job --policy live.wasm
    while [[ $# -gt 1 ]]; do
        cp "$2" live.wasm
        eventually grep -qE "$3" job.log
        shift 2
    done
    stop_job
}

state() {
    build examples/swap-state/v1 v1
    build examples/swap-state/v2 v2
    passes "$cugate" policy check v1/policy.wasm
    passes "$cugate" policy check v2/policy.wasm
    swaps v1/policy.wasm v2/policy.wasm 'carrying on from [1-9][0-9]* launches, saved as version 1'
}

job_is() { "$cugate" status --json | jq -e ".gpus[0].jobs[0] | $1"; }

# Saving a source file changes the scheduling of a running job, and a mistake changes nothing.
watching() {
    passes "$cugate" policy new watched --lang c
    "$cugate" policy build watched --watch >watch.log 2>&1 &
    local watcher=$!
    eventually grep -q "watching for changes" watch.log
    "$cugate" serve --policy watched/policy.wasm --max-hold 10min >serve.log 2>&1 &
    local arbiter=$!
    eventually "$cugate" status
    start_job
    eventually job_is '.mode == "gated" and .usage.launches > 0'

    cp watched/policy.wasm good.wasm
    echo "a mistake" >>watched/policy.c
    eventually grep -q "policy.wasm stays as it was" watch.log
    cmp good.wasm watched/policy.wasm

    sed -i '$d; s/place == 0/place == 1/' watched/policy.c
    eventually job_is '.state == "waiting" and .usage.launch_rate == 0'
    sed -i 's/place == 1/place == 0/' watched/policy.c
    eventually job_is '.mode == "gated" and .usage.launch_rate > 0'
    stop_job
    kill "$watcher" "$arbiter"
    wait
}
