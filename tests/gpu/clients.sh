#!/bin/bash
# Runs each script of clients.txt on a real GPU without cugate, then under it in several modes, and
# compares the output, the exit status and the count of launches. It also lists the scripts on which
# the simulated driver differs from the real one, which does not fail the run.
set -u
cugate=$(realpath "${1:?usage: tests/gpu/clients.sh PATH-OF-CUGATE}")
here=$(dirname "$(realpath "$0")")
work=$(mktemp -d)
arbiter=
trap '[ -n "$arbiter" ] && kill "$arbiter"; rm -rf "$work"' EXIT
export CUGATE_DIR=$work/run

simulated=$("$cugate" library --simulated-gpu) || exit
(cd "$here/../clients/workload" && cc -O1 -pthread ./*.c -o "$work/workload" -ldl -L"$simulated" -l:libcuda.so.1) || exit
"$work/workload" gpu 0 || exit

# Under `limit` a job with a cap is gated, and now and then closed.
"$cugate" serve --policy limit --max-hold 500ms 2>"$work/arbiter.log" &
arbiter=$!
until "$cugate" status >/dev/null 2>&1; do
    kill -0 "$arbiter" || { cat "$work/arbiter.log" >&2; exit 1; }
    sleep 0.1
done

# Prints what a command wrote to standard output, and its exit status.
outcome() {
    timeout -k 2 60 "$@" </dev/null
    echo "exit $?"
}

compare() {
    local script=$1 summary=$work/$2.json errors=$work/$2.log flags native found counted
    native=$(outcome "$work/workload" "$script" 2>"$errors")
    if [ -s "$errors" ]; then
        printf 'FAILED without cugate: %s\n%s\n' "$script" "$(cat "$errors")"
        return
    fi
    for flags in "--policy fifo --max-hold 500ms" "--policy limit --label limit=50%" "--label limit=50%" "--memory 50%"; do
        # shellcheck disable=SC2086 # The flags are several words.
        found=$(outcome "$cugate" run $flags --summary "$summary" -- "$work/workload" "$script" 2>"$errors")
        counted=$(grep -oP '"launches": *\K[0-9]+' "$summary")
        if [ "$found" != "$native" ] || { [[ $native == *launches* ]] && ! grep -qx "launches $counted" <<<"$native"; }; then
            printf 'FAILED with %s, counting %s launches: %s\n' "$flags" "$counted" "$script"
            diff <(echo "$native") <(echo "$found")
            cat "$errors"
            return
        fi
    done
    echo "ok: $script"
    found=$(LD_LIBRARY_PATH=$simulated CUGATE_DIR='' outcome "$work/workload" "$script" 2>&1)
    diff <(echo "$native") <(echo "$found") | sed -n 's/^</  the real driver:/p; s/^>/  the simulated one:/p'
}

mapfile -t scripts < <(grep -v '^#' "$here/clients.txt")
running=()
for index in "${!scripts[@]}"; do
    compare "${scripts[index]}" "$index" >"$work/$((100 + index)).result" &
    running+=($!)
done
wait "${running[@]}"
cat "$work"/*.result
passed=$(cat "$work"/*.result | grep -c '^ok: ')
echo "$passed of ${#scripts[@]} scripts give the same results with cugate"
[ "$passed" = "${#scripts[@]}" ]
