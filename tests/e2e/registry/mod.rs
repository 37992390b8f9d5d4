//! Policies in OCI registries. `peers` and `fleet` use a real registry and other people's clients, and the rest a mock
//! that can misbehave.

mod bad_input;
mod credentials;
mod fleet;
mod following;
mod inspecting;
mod mock;
mod peers;
mod real;
mod trusting;
mod using;

use std::fs;
use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, KeyPair};
use serde_json::{Value, json};

use self::mock::{Answer, Mock};
use crate::changing::{history, sha256, start_job, wait_for_policy};
use crate::harness::*;
use crate::wat_policy::{assert_says, harmless, save};

const USER: &str = "tester";
const PASSWORD: &str = "open sesame:1";

/// A machine with a cache of its own, `good.wasm`, `better.wasm`, `buggy.wasm`, and the keys `team` and `other`.
fn machine() -> Machine {
    let machine = crate::changing::machine().with_own_cache();
    save(&machine, "better.wasm", &harmless("better"));
    ["team", "other"].into_iter().for_each(|name| make_key(&machine, name));
    machine
}

fn make_key(machine: &Machine, name: &str) {
    // What precedes a point of P-256 in a SubjectPublicKeyInfo.
    const HEAD: &str = "3059301306072a8648ce3d020106082a8648ce3d030107034200";
    let (random, kind) = (ring::rand::SystemRandom::new(), &ECDSA_P256_SHA256_ASN1_SIGNING);
    let private = EcdsaKeyPair::generate_pkcs8(kind, &random).unwrap();
    let pair = EcdsaKeyPair::from_pkcs8(kind, private.as_ref(), &random).unwrap();
    let public = [&hex::decode(HEAD).unwrap(), pair.public_key().as_ref()].concat();
    for (ending, tag, der) in [("key", "PRIVATE KEY", private.as_ref()), ("pub", "PUBLIC KEY", &public)] {
        fs::write(machine.path(&format!("{name}.{ending}")), pem::encode(&pem::Pem::new(tag, der))).unwrap();
    }
}

/// The same component with a custom section more.
fn with_section(component: &[u8], name: &str, data: &[u8]) -> Vec<u8> {
    let size = (1 + name.len() + data.len()) as u32;
    let size = [0, 7, 14, 21, 28].map(|shift| (size >> shift) as u8 & 0x7f | if shift < 28 { 0x80 } else { 0 });
    [component, &[0], &size, &[name.len() as u8], name.as_bytes(), data].concat()
}

/// Gives the reference by digest.
#[track_caller]
fn push(machine: &Machine, file: &str, reference: &str) -> String {
    machine.cugate(&format!("policy push {file} {reference}")).succeeds().stdout.trim().into()
}

#[track_caller]
fn push_signed(machine: &Machine, file: &str, reference: &str) -> String {
    let pushed = push(machine, file, reference);
    machine.cugate(&format!("policy sign {pushed} --key team.key")).succeeds();
    pushed
}

fn digest_of(reference: &str) -> &str {
    reference.split_once('@').unwrap().1
}

fn basic(password: &str) -> String {
    BASE64_STANDARD.encode(format!("{USER}:{password}"))
}

fn write_docker_config(machine: &Machine, config: Value) {
    fs::create_dir_all(machine.path("docker")).unwrap();
    save(machine, "docker/config.json", config.to_string().as_bytes());
}

fn log_in(machine: &Machine, host: &str, password: &str) {
    write_docker_config(machine, json!({ "auths": { host: { "auth": basic(password) } } }));
}

/// Gives the message.
#[track_caller]
fn fails(command: &mut Command, causes: &[&str]) -> String {
    let outcome = command.finish();
    assert_eq!(outcome.status.code(), Some(1), "{outcome:?}");
    assert_says(&outcome.stderr, causes);
    outcome.stderr
}

/// Runs a job with these flags, under the policy that has this content. Gives its messages.
#[track_caller]
fn runs_under(machine: &Machine, flags: &str, content: &[u8]) -> String {
    let said = machine.run(&format!("{flags} --trace run.json"), "gpu 0 mix 9 check").succeeds().stderr;
    assert_says(&fs::read_to_string(machine.path("run.json")).unwrap(), &[&sha256(content)[..12]]);
    fs::remove_file(machine.path("run.json")).unwrap();
    said
}

fn in_force(machine: &Machine) -> Value {
    machine.status().unwrap()["term"].take()
}

#[track_caller]
fn wait_for_trouble(machine: &Machine, cause: &str) -> Value {
    let has_it = |status: &Value| status["following"]["trouble"].as_str().is_some_and(|it| it.contains(cause));
    wait_for(cause, || machine.status().filter(has_it))
}
