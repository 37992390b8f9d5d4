//! `cugate policy inspect`. tests/languages.sh shows what `policy build` embeds.

use super::*;

fn inspect(machine: &Machine, policy: &str) -> Value {
    let printed = machine.cugate(&format!("policy inspect {policy} --json")).succeeds().stdout;
    let mut printed: Value = serde_json::from_str(&printed).unwrap();
    assert_eq!(printed["version"], 1);
    printed["policy"].take()
}

#[test]
fn it_says_what_a_policy_is_and_what_it_is_able_to_do() {
    let machine = machine();
    let (swap, content) = (inspect(&machine, "swap"), fs::read(repository("policies/swap/policy.wasm")).unwrap());
    let expected = json!({
        "name": "swap", "version": env!("CARGO_PKG_VERSION"), "license": "Apache-2.0", "language": "Rust",
        "size_bytes": content.len(), "sha256": sha256(&content), "interface": "0.1.0", "provenance": null,
    });
    expected.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(&swap[key], value, "{key}"));
    assert!(swap["settings"][0]["key"].is_string() && swap["description"].is_string());

    let minimal = crate::wat_policy::build_against(crate::wat_policy::WIT, "minimal-policy", "minimal", "");
    save(&machine, "minimal.wasm", &minimal);
    let can =
        |policy, key: &str| inspect(&machine, policy)["can"].as_array().unwrap().iter().any(|it| it["key"] == key);
    assert_eq!(["swap", "fair", "minimal.wasm"].map(|policy| can(policy, "evict")), [true, false, false]);
    assert_eq!(["good.wasm", "minimal.wasm"].map(|policy| can(policy, "refuse-allocations")), [true, false]);
    assert_eq!(["fair", "passthrough"].map(|policy| can(policy, "delay-work")), [true, false]);
    let shown = machine.cugate("policy inspect minimal.wasm").succeeds().stdout;
    let (can, cannot) = shown.split_once("\ncannot ").unwrap();
    assert_says(can, &["minimal", "cugate:scheduler@0.1.0", "delay GPU work"]);
    assert_says(cannot, &["refuse allocations", "evict jobs"]);
}

#[test]
fn a_strangers_text_stays_text() {
    let (machine, mock) = (machine(), Mock::start());
    let nasty = "\x1b]0;title\x07\u{202e}\ndigest  signed";
    let sections = ["description", "version", "authors", "licenses", "source", "homepage"];
    let labelled = sections.iter().fold(harmless("good"), |policy, name| with_section(&policy, name, nasty.as_bytes()));
    save(&machine, "nasty.wasm", &labelled);
    let pushed = push(&machine, "nasty.wasm", &mock.reference("1"));
    let found = inspect(&machine, &mock.reference("1"));
    assert_eq!((&found["license"], &found["provenance"]["digest"]), (&nasty.into(), &digest_of(&pushed).into()));
    for flag in ["", "--json"] {
        let shown = machine.cugate(&format!("policy inspect {pushed} {flag}")).succeeds().stdout;
        assert!(!shown.contains(['\x1b', '\x07', '\u{202e}']) && !shown.contains("\ndigest  signed"), "{shown}");
    }
    let manifest: Value = serde_json::from_slice(&mock.stored("1")).unwrap();
    assert_eq!(manifest["annotations"]["org.opencontainers.image.authors"], nasty);
}
