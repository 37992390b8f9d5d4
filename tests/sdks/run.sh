#!/usr/bin/env bash
# Tests the Python and JavaScript SDKs and the C fake host natively, each in a new project. Each project also runs its
# template's unit tests, and the examples of the manual. No component is built; tests/languages.sh does that.
#
#     tests/sdks/run.sh CUGATE [python|js|c|rust]...
#
# The tools come from PATH, and .ci/install-toolchains gives them. The Rust SDK's own tests are in its crate.
set -euo pipefail

usage() { echo "usage: $0 PATH-OF-CUGATE [python|js|c|rust]..." >&2 && exit 2; }
[[ $# -ge 1 && -x $1 ]] || usage
cugate=$(realpath "$1")
shift
[[ $# -gt 0 ]] || set -- python js c rust
here=$(realpath "$(dirname "$0")")
repository=$(realpath "$here/../..")

work=$(mktemp -d -t 'cugate sdks.XXXXXX')
trap 'rm -rf "$work"' EXIT
export CARGO_TARGET_DIR=$repository/target/sdks PYTHONDONTWRITEBYTECODE=1

fail() {
    cat output >&2
    echo "FAILED: $*" >&2
    exit 1
}

# passes COMMAND... and fails COMMAND... keep the output in the file `output`, and show it if the status is wrong.
passes() { "$@" >output 2>&1 || fail "$*"; }
fails() { ! "$@" >output 2>&1 || fail "this should have failed: $*"; }
says() { for pattern; do grep -qE -- "$pattern" output || fail "the output lacks: $pattern"; done; }

# examples LANGUAGE PAGE: prints that page's blocks in that language.
examples() { sed -n "/^\`\`\`$1\$/,/^\`\`\`\$/{//!p}" "$repository/docs/$2.md"; }

# The SDK comes from the checkout, so that a change to it can be tested without building cugate again.
refresh_sdk() { cp -r "$repository/policies/sdk/$1/." sdk; }

test_python() {
    refresh_sdk python
    examples python fake-hosts >test_manual.py
    passes python3 -m unittest --verbose
    says 'test_policy\..* ok$' 'test_manual\..* ok$'
    # The template's own settings for type checkers must find the SDK.
    passes mypy

    examples python parts >test_parts_page.py
    passes env PYTHONPATH=sdk python3 -m unittest --verbose test_parts_page
    says 'test_parts_page\..* ok$'
    passes env PYTHONPATH="$PWD/sdk" python3 -m unittest discover --start-directory "$here/python"
    says '^Ran [1-9]'
}

test_js() {
    refresh_sdk js
    examples js fake-hosts >manual.test.js
    cp -r "$here/js" of-the-sdk
    passes node --test
    says 'a job that wakes goes first' 'a short job is served within one slice' 'a policy has every hook'
}

test_c() {
    refresh_sdk c
    # The fake host keeps its state until the process ends.
    export CFLAGS='-g -Wall -Werror -fsanitize=address,undefined -fno-sanitize-recover=all' ASAN_OPTIONS=detect_leaks=0
    examples c fake-hosts >tests/manual_test.c
    passes make test
    says '^ok +a_job_that_wakes_goes_first' '^ok +a_short_job_is_served_within_one_slice'

    rm tests/*
    cp "$here"/c/{policy.c,fake_host_test.c} .
    passes make test
    rm fake_host_test.c
    cp "$here/c/failing_test.c" .
    fails make test
    says 'failing_test.c:[0-9]+: 1 \+ 1 is 2; expected 3' 'expected 1 > 2' '^FAIL +crashing' 'call fake_start first' \
        'no job 7; give an id from fake_join' '^1 of 6 tests passed'
    passes make test ONLY=passing
    fails make test ONLY=absent
    says 'no test was run'
}

test_rust() {
    examples rust fake-hosts >>src/lib.rs
    passes cargo test
    says 'a_job_that_wakes_goes_first.* ok$' 'a_short_job_is_served_within_one_slice .* ok$'
}

for language; do
    declare -F "test_$language" >/dev/null || usage
    cd "$work"
    passes "$cugate" policy new "$language" --lang "$language"
    cd "$language"
    ("test_$language")
    echo "ok: $language (${SECONDS}s so far)"
done
