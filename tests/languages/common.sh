# shellcheck shell=bash disable=SC2034
# For scripts that build policies outside the checkout. Sourcing it takes cugate's path from the first argument, and
# goes to a scratch folder.
#
# The toolchains come from PATH, and Rust's from GUEST_RUST if that is set; .ci/install-toolchains gives both.

cugate=$(realpath "$1")
repository=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
PATH=${GUEST_RUST:+$GUEST_RUST:}$PATH

work=$(mktemp -d -t 'cugate languages.XXXXXX')
trap 'jobs -p | xargs -r kill 2>/dev/null; wait; rm -rf "$work"' EXIT
cd "$work" || exit
export CUGATE_DIR=$work/run CUGATE_CACHE=$work/cache CARGO_TARGET_DIR=$repository/target/languages
# Zig projects share what they have in common, and Go may download nothing.
export ZIG_LOCAL_CACHE_DIR=$work/zig-cache GOPROXY=off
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

# copy FOLDER NAME: copies a project of the repository, less what a build adds.
copy() {
    mkdir "$2"
    tar -C "$repository/$1" --exclude={sdk,target,policy.wasm} -c . | tar -C "$2" -x
}

step() {
    "$@"
    echo "ok: $* (${SECONDS}s so far)"
}
