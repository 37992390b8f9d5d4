#!/usr/bin/env bash
# Holds each policy of examples/gallery to what the gallery says of all: it is short, it is safe, and it passes a
# scenario that `priority` does not.
#
#     tests/gallery.sh CUGATE [POLICY...]
set -euo pipefail

[[ $# -ge 1 && -x $1 ]] || { echo "usage: $0 PATH-OF-CUGATE [POLICY]..." >&2 && exit 2; }
# shellcheck source=tests/languages/common.sh
source "$(dirname "$0")/languages/common.sh"
shift
[[ $# -gt 0 ]] || set -- "$repository"/examples/gallery/*/

# All of a policy's source counts, but for files of tests. .ci/lint-guests sees that it is formatted.
is_short() {
    local lines
    lines=$(find "$1" -type f -regex '.*\.\(rs\|c\|h\|cpp\|hpp\|py\|js\|go\|zig\)' \
        ! -name '*test*' ! -path "$1/tests/*" -exec cat {} + | wc -l)
    ((lines > 0 && lines < 100)) || fail "$1 has $lines lines of source; it must have 1 to 99"
}

exhibit() {
    copy "examples/gallery/$1" "$1"
    is_short "$1"
    passes "$cugate" policy test "$1"
    says "expectations met"
    passes "$cugate" policy check "$1/policy.wasm"
    fails "$cugate" policy test "$1" --policy priority
    says expected found
}

for folder; do
    step exhibit "$(basename "$folder")"
done
