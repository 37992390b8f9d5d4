//! `policy new` and `policy build`, as far as they go without a toolchain. tests/languages.sh does the rest.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::harness::*;

#[test]
fn a_new_project_is_whole_and_a_missing_tool_gets_its_install_command() {
    let machine = Machine::new();
    for (language, source, sdk, install) in [
        ("rust", "src/lib.rs", "src/policy.rs", "--target wasm32-unknown-unknown"),
        ("c", "policy.c", "bindings/cugate.h", "apt install clang lld wasi-libc"),
        ("Python", "policy.py", "cugate_sdk/policy.py", "pip install 'componentize-py"),
        ("js", "policy.js", "cugate-sdk.js", "apt install nodejs"),
        ("go", "policy.go", "fake/fake.go", "go.dev/doc/install"),
        ("c++", "policy.cpp", "cugate.hpp", "libc++-dev-wasm32"),
        ("zig", "policy.zig", "bindings/cugate.h", "pip install 'ziglang"),
    ] {
        let folder = format!("{language}/my \"first\" try");
        let new = machine.cugate("policy new --lang").args([language, &folder]).env("PATH", "").succeeds();
        assert_eq!(new.stdout, format!("{folder}/{source}\n"));
        let read = |name: &str| fs::read_to_string(machine.path(&folder).join(name)).unwrap();
        assert!(read(source).contains("\"my-first-try\"") && read("README.md").contains(source));
        assert!(fs::read_dir(machine.path(&folder).join("scenarios")).unwrap().count() > 0);
        assert!(!read(&format!("sdk/{sdk}")).is_empty());
        assert_eq!(read("sdk/wit/scheduler.wit"), fs::read_to_string(repository("wit/scheduler.wit")).unwrap());

        let build = machine.cugate("policy build").arg(&folder).env("PATH", "").finish();
        assert!(!build.status.success() && build.stderr.contains(install) && new.stderr.contains(install), "{build:?}");
    }
}

#[test]
fn a_toolchain_of_the_wrong_release_counts_as_missing() {
    let machine = Machine::new();
    for (language, version, needed) in
        [("go", "go version go1.19.8 linux/amd64", "Go 1.24"), ("zig", "0.14.1", "Zig 0.15")]
    {
        let program = machine.path(language);
        fs::write(&program, format!("#!/bin/sh\necho {version}")).unwrap();
        fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
        let mut new = machine.cugate(&format!("policy new in-{language} --lang {language}"));
        let new = new.env("PATH", machine.path(".")).succeeds();
        assert!(new.stderr.contains(needed), "{new:?}");
    }
}

#[test]
fn new_never_overwrites() {
    let machine = Machine::new();
    fs::create_dir(machine.path("mine")).unwrap();
    fs::write(machine.path("mine/policy.c"), "precious").unwrap();
    for name in ["mine", "mine/policy.c"] {
        let outcome = machine.cugate("policy new --lang c").arg(name).finish();
        assert!(!outcome.status.success() && outcome.stderr.contains("choose another name"), "{outcome:?}");
    }
    assert_eq!(fs::read_to_string(machine.path("mine/policy.c")).unwrap(), "precious");
    assert_eq!(fs::read_dir(machine.path("mine")).unwrap().count(), 1);
}

#[test]
fn build_says_why_a_folder_is_no_project() {
    let machine = Machine::new();
    let refusal = |folder| {
        let outcome = machine.cugate("policy build").arg(folder).finish();
        assert!(!outcome.status.success());
        outcome.stderr
    };
    assert!(refusal("nowhere").contains("cugate policy new"));
    assert!(refusal(".").contains("none of Cargo.toml, policy.c, policy.py, policy.js"));
    for name in ["policy.c", "policy.py"] {
        fs::write(machine.path(name), "").unwrap();
    }
    assert!(refusal(".").contains("more than one language (policy.c, policy.py)"));
}
