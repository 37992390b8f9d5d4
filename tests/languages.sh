#!/usr/bin/env bash
# Builds every template, example policy and block of the tutorial from source, outside the checkout, and runs them.
#
#     tests/languages.sh CUGATE [LANGUAGE...]
#
# The toolchains come from PATH, and Rust's from GUEST_RUST if that is set; .ci/install-toolchains gives both.
set -euo pipefail

[[ $# -ge 1 && -x $1 ]] || { echo "usage: $0 PATH-OF-CUGATE [rust|c|python|js]..." >&2 && exit 2; }
cugate=$(realpath "$1")
shift
[[ $# -gt 0 ]] || set -- rust c python js
repository=$(realpath "$(dirname "$0")/..")
PATH=${GUEST_RUST:+$GUEST_RUST:}$PATH

work=$(mktemp -d -t 'cugate languages.XXXXXX')
trap 'jobs -p | xargs -r kill 2>/dev/null; wait; rm -rf "$work"' EXIT
cd "$work"
export CUGATE_DIR=$work/run CUGATE_CACHE=$work/cache CARGO_TARGET_DIR=$repository/target/languages
# A new project must build even inside somebody else's workspace.
echo '[workspace]' >Cargo.toml

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

# passes COMMAND... and fails COMMAND... keep the output in the file `output`, and show it if the status is wrong.
passes() { "$@" >output 2>&1 || { cat output >&2 && fail "$*"; }; }
fails() { ! "$@" >output 2>&1 || { cat output >&2 && fail "this should have failed: $*"; }; }
says() { for text; do grep -qF -- "$text" output || { cat output >&2 && fail "the output lacks: $text"; }; done; }

eventually() {
    for _ in {1..1200}; do
        "$@" >/dev/null 2>&1 && return
        sleep 0.1
    done
    tail ./*.log >&2
    fail "timed out: $*"
}

# build FOLDER NAME: builds a copy of a project of the repository.
build() {
    mkdir "$2"
    tar -C "$repository/$1" --exclude=sdk --exclude=target -c . | tar -C "$2" -x
    passes "$cugate" policy build "$2"
}

digest() { "$cugate" simulate --policy "$1" --scenario "$2" --duration 1s --json | jq -er '.policies[0].digest'; }

# agree NAME POLICY: its decisions are those of the first policy under this name, and not just passthrough's.
agree() {
    for scenario in inference-vs-training weights churn; do
        found=$(digest "$2" $scenario)
        [[ -e $1.$scenario ]] || echo "$found" >"$1.$scenario"
        [[ $found == $(<"$1.$scenario") ]] || fail "$2 decides otherwise than the other languages on $scenario"
        [[ $found != $(digest passthrough $scenario) ]] || fail "$2 decides nothing on $scenario"
    done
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

template() {
    passes "$cugate" policy new "new $1" --lang "$1"
    passes "$cugate" policy build "new $1"
    passes "$cugate" policy check "new $1/policy.wasm"
    agree template "new $1/policy.wasm"
    passes "$cugate" policy inspect "new $1/policy.wasm" --json
    says "\"package\": \"policy-new-$1\"" '"version": "0.1.0"' "\"language\": \"${names[$1]}\""
}

# A build takes what the manifest says, and gives the same bytes in another folder and with another home.
repeatable() {
    sed -i -E 's/^# ([a-z]+ = )/\1/' "new $1"/*.toml
    passes "$cugate" policy build "new $1"
    passes "$cugate" policy inspect "new $1/policy.wasm"
    says "Your Name <you@example.org>" Apache-2.0 "https://example.org/team/new-$1"
    mkdir -p "elsewhere/$1"
    ln -sfn "${CARGO_HOME:-$HOME/.cargo}" elsewhere/home
    tar -C "new $1" --exclude=policy.wasm --exclude=sdk -c . | tar -C "elsewhere/$1" -x
    passes env CARGO_HOME="$work/elsewhere/home" CARGO_TARGET_DIR="$work/elsewhere/target" \
        "$cugate" policy build "elsewhere/$1"
    cmp "new $1/policy.wasm" "elsewhere/$1/policy.wasm" || fail "the same $1 source gave other bytes"
    [[ $1 == rust ]] || return 0
    mkdir "elsewhere/$1/.cargo"
    echo 'build.rustflags = "-C debuginfo=0"' >"elsewhere/$1/.cargo/config.toml"
    passes "$cugate" policy build "elsewhere/$1"
}

readme() {
    sed -n '/^```python$/,/^```$/{//!p}' "$repository/README.md" | diff - "$repository/policies/templates/python/policy.py" ||
        fail "the README's policy is not the Python template, which is built here"
}

example() {
    build "examples/four-languages/$1" "pace-$1"
    passes "$cugate" policy check "pace-$1/policy.wasm" --scenario inference-vs-training --max-hold 1s
    agree pace "pace-$1/policy.wasm"
}

# Settings read alike in every SDK, and a fault says what went wrong and where.
faults() {
    build "tests/languages/$1" "faulty-$1"
    local check=("$cugate" policy check "faulty-$1/policy.wasm" --scenario weights --max-hold 100ms)
    fails "${check[@]}"
    says "read 1500000 0.25 4 1 mps 0" "on purpose" explode
    for setting in duration=5 fraction=25 count=-1 switch=maybe; do
        fails "${check[@]}" --set $setting
        says "${setting%=*}: \`${setting#*=}\` is not a"
    done
}

# The same policy uses each hook and action for moving jobs.
moves() {
    passes "$cugate" simulate --policy "faulty-$1/policy.wasm" --set switch=off \
        --scenario "$repository/tests/languages/moves.toml"
    says "job \`third\` ran out of memory" "moved 1 1 250000000 free 3221225472" "moved 2 1 250000000 free 1073741824"
}

# Each Rust block is a whole policy. One marked `starves` is there to fail the check.
tutorial() {
    awk '/^```rust/ { file = "block" ++n "-" $2 ".rs"; next } /^```/ { file = "" } file { print >file }' \
        "$repository/docs/writing-policies.md"
    passes "$cugate" policy new mine --lang rust
    for block in block*.rs; do
        cp "$block" mine/src/lib.rs
        passes "$cugate" policy build mine
        if [[ $block == *-starves.rs ]]; then
            fails "$cugate" policy check mine/policy.wasm
            says "watchdog hits"
        else
            passes "$cugate" policy check mine/policy.wasm
        fi
    done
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

step() {
    "$@"
    echo "ok: $* (${SECONDS}s so far)"
}

declare -A names=([rust]=Rust [c]=C [python]=Python [js]=JavaScript)
relay=()
for language; do
    step template "$language"
    step example "$language"
    step faults "$language"
    step moves "$language"
    relay+=("pace-$language/policy.wasm" "${names[$language]} takes over after [1-9]")
    case $language in
    rust) step repeatable rust; step tutorial ;;
    python) step readme ;;
    c) step repeatable c; step state; step watching ;;
    esac
done

# One job's policy goes from each language to the next, with its state.
relay() { swaps "${relay[0]}" "${relay[@]:2}"; }
step relay
