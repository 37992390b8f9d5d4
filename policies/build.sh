#!/usr/bin/env bash
# Rebuilds every policies/NAME/policy.wasm from source. With --check it changes nothing, and fails if one is stale.
# The bytes depend on the version of Rust, but not on where the checkout, Cargo's home or the toolchain is.
set -euo pipefail
cd -P "$(dirname "$0")"

rust=1.96.0
target=wasm32-unknown-unknown

fail() {
    echo "policies/build.sh: $*" >&2
    exit 1
}

[[ $# == 0 || $* == --check ]] || fail "the only option is --check"
sysroot=$(rustc --print sysroot)
if [[ $(rustc --version) != "rustc $rust "* || ! -d $sysroot/lib/rustlib/$target ]]; then
    fail "the bundled policies are built by Rust $rust for $target; run
  rustup toolchain install $rust --target $target && rustup run $rust policies/build.sh $*"
fi

mapfile -t names < <(grep -l cdylib -- */Cargo.toml | cut -d/ -f1)

export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target} CARGO_INCREMENTAL=0
cargo fetch --quiet --locked
flags=("--remap-path-prefix=$PWD=policies")
flags+=("--remap-path-prefix=$sysroot/lib/rustlib/src/rust=/rustc/$(rustc -vV | sed -n 's/^commit-hash: //p')")
for registry in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*; do
    flags+=("--remap-path-prefix=$registry=crates")
done
CARGO_ENCODED_RUSTFLAGS=$(IFS=$'\x1f' && echo "${flags[*]}") \
    cargo build --quiet --locked --release --target $target "${names[@]/#/--package=}"
cargo build --quiet --locked --package componentize

stale=()
for name in "${names[@]}"; do
    built=$CARGO_TARGET_DIR/$name.component.wasm
    "$CARGO_TARGET_DIR/debug/componentize" <"$CARGO_TARGET_DIR/$target/release/$name.wasm" >"$built"
    if ! cmp -s "$built" "$name/policy.wasm"; then
        stale+=("$name")
        [[ $# == 1 ]] || mv "$built" "$name/policy.wasm"
    fi
done
if [[ $# == 1 && ${#stale[@]} != 0 ]]; then
    fail "policy.wasm is stale in: ${stale[*]}; run policies/build.sh and commit the result"
fi
echo "${#names[@]} policies are up to date${stale:+; rebuilt: ${stale[*]}}"
