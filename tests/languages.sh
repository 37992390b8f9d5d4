#!/usr/bin/env bash
# Builds every template and example policy from source, outside the checkout, and runs them.
#
#     tests/languages.sh CUGATE [LANGUAGE...]
set -euo pipefail

[[ $# -ge 1 && -x $1 ]] || { echo "usage: $0 PATH-OF-CUGATE [rust|c|cpp|go|zig|python|js]..." >&2 && exit 2; }
parts=$(realpath "$(dirname "$0")/languages")
# shellcheck source=tests/languages/common.sh
source "$parts/common.sh"
# shellcheck source=tests/languages/live.sh
source "$parts/live.sh"
shift
[[ $# -gt 0 ]] || set -- rust c cpp go zig python js

# build FOLDER NAME: builds a copy of a project of the repository.
build() {
    copy "$1" "$2"
    passes "$cugate" policy build "$2"
}

digest() { "$cugate" simulate --policy "$1" --scenario "$2" --duration 1s --json | jq -er '.policies[0].digest'; }

# agree NAME POLICY [SCENARIO...]: it decides as the first policy under this name did, and not as passthrough does.
agree() {
    [[ $# -gt 2 ]] || set -- "$@" inference-vs-training weights churn
    for scenario in "${@:3}"; do
        local found first=$1.${scenario##*/}.digest
        found=$(digest "$2" "$scenario")
        [[ -e $first ]] || echo "$found" >"$first"
        [[ $found == $(<"$first") ]] || fail "$2 decides otherwise than the other languages on $scenario"
        [[ $found != $(digest passthrough "$scenario") ]] || fail "$2 decides nothing on $scenario"
    done
}

template() {
    passes "$cugate" policy new "new $1" --lang "$1"
    passes "$cugate" policy test "new $1"
    says "ok    unit tests" "2 of 2 passed"
    passes "$cugate" policy check "new $1/policy.wasm"
    agree template "new $1/policy.wasm"
    passes "$cugate" policy inspect "new $1/policy.wasm" --json
    says "\"package\": \"policy-new-$1\"" '"version": "0.1.0"' "\"language\": \"${names[$1]}\""
}

# mistake LANGUAGE RUNNER...: a template's unit tests notice when it closes nobody.
mistake() {
    cp -r "new $1" "mistaken-$1"
    sed -i 's/MODE_CLOSED/MODE_GATED/; s/::Closed/::Gated/; s/\.Closed/.Gated/; s/else \.closed/else .gated/' \
        "mistaken-$1/policy.$1"
    fails env -C "mistaken-$1" "${@:2}"
    says expected
}

# fake LANGUAGE RUNNER...: the parts of its fake host that the template's tests do not reach.
fake() (
    passes "$cugate" policy new "fake-$1" --lang "$1"
    cd "fake-$1"
    cp "$parts/fakes/$1"/* .
    passes "${@:2}"
)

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
    sed -n '/^```python$/,/^```$/{//!p}' "$repository/README.md" |
        diff - "$repository/policies/templates/python/policy.py" ||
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
        --scenario "$parts/moves.toml"
    says "job \`third\` ran out of memory" "moved 1 1 250000000 free 3221225472" "moved 2 1 250000000 free 1073741824"
}

# And it prints what it sees of requests, pending work, GPUs and tenants.
sights() {
    passes "$cugate" simulate --policy "faulty-$1/policy.wasm" --set switch=off --set watch=on \
        --scenario "$parts/sights.toml" --duration 20ms --full-log
    local gpu=GPU-00000000-0000-0000-0000-00000000000
    says "job 1 tenant [research/vision] gpu [${gpu}0]" "job 2 tenant [] gpu [${gpu}2]" \
        "job 2 others [${gpu}0 ${gpu}2]" "began 1 job 1 client 1 thread 1 [café] arrival 0 due 9000000" \
        "[undated] arrival 0 due never" "ended 2 job 1" "pending 5 500000 queue 3 has 5 500000 job 2 has 5 500000"
}

# Every argument of every hook reaches each language alike.
echoes() {
    build "tests/languages/echo/$1" "echo-$1"
    agree echo "echo-$1/policy.wasm" "$parts/sights.toml" streams churn
}

# Go's collector runs amid every kind of call, in bounded memory, and changes no decision.
collections() {
    [[ -e echo-c ]] || build tests/languages/echo/c echo-c
    agree echo echo-c/policy.wasm "$parts/flood.toml"
    agree echo echo-go/policy.wasm "$parts/flood.toml"
    passes "$cugate" simulate --policy echo-go/policy.wasm --scenario "$parts/flood.toml"
    grep -qE 'policy: [1-9][0-9]{2,} collections in [0-9]{1,2} MiB' output ||
        { cat output >&2 && fail "there were not 100 collections in under 100 MiB"; }
}

bare_wit() {
    mkdir bare
    cp "$repository/wit/scheduler.wit" bare
    sed -n '/^```wat$/,/^```$/{//!p}' "$repository/docs/bare-wit.md" >bare/policy.wat
    sed -n '/^```sh$/,/^```$/{//!p}' "$repository/docs/bare-wit.md" >bare/commands
    passes env -C bare PATH="$(dirname "$cugate"):$PATH" bash -e commands
    [[ $(digest bare/policy.wasm weights) != $(digest passthrough weights) ]] || fail "it decides nothing"
}

declare -A names=([rust]=Rust [c]=C [cpp]=C++ [go]=Go [zig]=Zig [python]=Python [js]=JavaScript)
relay=()
for language; do
    step template "$language"
    [[ ! -d $repository/examples/four-languages/$language ]] || step example "$language"
    step faults "$language"
    step moves "$language"
    step sights "$language"
    step echoes "$language"
    relay+=("echo-$language/policy.wasm" "${names[$language]//+/.} takes over after [1-9].* in 8 bytes of version 7")
    case $language in
    rust) step repeatable rust ;;
    python) step readme ;;
    js) step bare_wit ;;
    c) step repeatable c; step mistake c make test; step state; step watching ;;
    cpp) step repeatable cpp; step mistake cpp make test ;;
    go) step repeatable go; step mistake go go test; step fake go go test; step collections ;;
    zig) step mistake zig zig build test; step fake zig zig build test ;;
    esac
done

# One job's policy goes from each language to the next, with its state.
relay() { swaps "${relay[0]}" "${relay[@]:2}"; }
step relay
