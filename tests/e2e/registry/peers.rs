//! With a real registry, oras and cosign. `.ci/install-toolchains` has them, and `.ci/run` runs these.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;

use super::real::{PROXIED_NAME, Registry, tool};
use super::*;

/// Both kinds of registry, each with a machine that may use it and the flags that oras needs for it.
fn both() -> [(Machine, Registry, &'static str); 2] {
    let guarded = machine();
    let registry = Registry::guarded(&guarded);
    log_in(&guarded, &registry.host, PASSWORD);
    let guarded = guarded.with_variable("SSL_CERT_FILE", "ca.pem");
    [(machine(), Registry::open("127.0.0.1"), "--plain-http"), (guarded, registry, "")]
}

#[test]
#[ignore = "needs docker-registry, openssl and oras"]
fn a_policy_of_18_mb_goes_round_between_us_and_oras() {
    let mut random = fastrand::Rng::with_seed(17);
    let ballast: Vec<_> = std::iter::repeat_with(|| random.u8(..)).take(18_000_000).collect();
    let large = with_section(&harmless("large"), "ballast", &ballast);
    for (machine, registry, flags) in both() {
        let name = format!("{}/team/mine", registry.host);
        save(&machine, "large.wasm", &large);
        let pushing = machine.cugate(&format!("policy push large.wasm oci://{name}:1.0")).succeeds();
        let pushed = pushing.stdout.trim();
        let pulling = machine.cugate(&format!("policy pull oci://{name}:1.0 --output back.wasm")).succeeds();
        [&pushing, &pulling].iter().for_each(|outcome| assert_says(&outcome.stderr, &["transferred", "of 17.2 MiB"]));
        tool(&machine, &format!("oras pull {flags} {name}:1.0 --output oras")).succeeds();
        assert!(["back.wasm", "oras/policy.wasm"].iter().all(|file| fs::read(machine.path(file)).unwrap() == large));

        let fetch = |what| tool(&machine, &format!("oras manifest {what} {flags} {name}:1.0")).succeeds().stdout;
        assert_eq!(format!("sha256:{}", sha256(fetch("fetch").as_bytes())), digest_of(pushed));
        let [manifest, config] =
            ["fetch", "fetch-config"].map(|what| serde_json::from_str::<Value>(&fetch(what)).unwrap());
        assert_eq!(manifest["config"]["mediaType"], "application/vnd.wasm.config.v0+json");
        assert_eq!(manifest["layers"][0]["mediaType"], "application/wasm");
        assert_eq!((&config["architecture"], &config["os"]), (&"wasm".into(), &"wasip2".into()));
        assert_eq!(config["layerDigests"], json!([format!("sha256:{}", sha256(&large))]));
        assert_eq!(config["component"]["exports"][0], "cugate:scheduler/hooks@0.1.0");
        assert_eq!(push(&machine, "large.wasm", &format!("oci://{name}:again")), pushed);

        save(&machine, "config.json", b"{}");
        for files in [
            "good.wasm",
            "good.wasm:application/wasm team.pub",
            "--config config.json:application/vnd.wasm.config.v0+json good.wasm:application/wasm",
        ] {
            tool(&machine, &format!("oras push {flags} {name}:theirs {files}")).succeeds();
            runs_under(&machine, &format!("--policy oci://{name}:theirs"), &harmless("good"));
        }
    }
}

#[test]
#[ignore = "needs docker-registry, openssl, cosign2 and cosign3"]
fn cosign_2_and_3_verify_our_signatures_and_we_theirs() {
    // cosign would ask Sigstore for its roots, which a key does not need.
    let nowhere = Mock::start();
    for (machine, registry, _) in both() {
        let cosign = |line: &str| {
            let mut command = tool(&machine, line);
            command.env("COSIGN_PASSWORD", PASSWORD).env("HTTPS_PROXY", format!("http://{}", nowhere.host));
            command
        };
        let sign = |reference: &str, key: &str, password: &str| {
            let mut command = machine.cugate(&format!("policy sign {reference} --key {key}.key"));
            command.env("COSIGN_PASSWORD", password);
            command
        };
        let verify = |reference: &str, key: &str| machine.cugate(&format!("policy verify {reference} --key {key}.pub"));
        cosign("cosign2 generate-key-pair --output-key-prefix two").succeeds();
        cosign("cosign3 generate-key-pair --output-key-prefix three").succeeds();
        tool(&machine, "openssl genrsa -traditional -out rsa.pem 2048").succeeds();
        cosign("cosign2 import-key-pair --key rsa.pem --output-key-prefix rsa").succeeds();

        for (signer, key, flags) in [
            ("cosign2", "two", ""),
            ("cosign3", "three", "--use-signing-config=false"),
            ("cosign2", "rsa", ""),
            ("cosign3", "rsa", "--use-signing-config=false"),
        ] {
            let tag = format!("oci://{}/{signer}/{key}:1", registry.host);
            let pushed = push(&machine, "good.wasm", &tag);
            let image = pushed.trim_start_matches("oci://");
            fails(&mut verify(&tag, key), &["is not signed"]);
            cosign(&format!("{signer} sign --yes --key {key}.key --tlog-upload=false {flags} {image}")).succeeds();
            assert_eq!(verify(&tag, key).succeeds().stdout.trim(), pushed);
            fails(&mut verify(&tag, "team"), &["another key"]);

            // Ours goes beside theirs, and hides none.
            sign(&tag, "team", "").succeeds();
            for (verifier, key) in [("cosign2", "team"), ("cosign3", "team"), (signer, key), ("cosign3", key)] {
                cosign(&format!("{verifier} verify --key {key}.pub --insecure-ignore-tlog {image}")).succeeds();
            }
            verify(&tag, key).succeeds();
        }

        for key in ["two", "three", "rsa"] {
            let pushed = push(&machine, "better.wasm", &format!("oci://{}/ours/{key}:1", registry.host));
            fails(&mut sign(&pushed, key, "wrong"), &["the password is wrong"]);
            sign(&pushed, key, PASSWORD).succeeds();
            for verifier in ["cosign2", "cosign3"] {
                let check =
                    |key| cosign(&format!("{verifier} verify --key {key}.pub --insecure-ignore-tlog {}", &pushed[6..]));
                assert_says(&check(key).succeeds().stdout, &[digest_of(&pushed)]);
                assert!(!check("other").finish().status.success());
            }
        }
    }
}

#[test]
#[ignore = "needs docker-registry, openssl and oras"]
fn a_guarded_registry_needs_its_ca_and_the_password_and_its_faults_are_named() {
    let machine = machine();
    let registry = Registry::guarded(&machine);
    let tag = format!("oci://{}/team/mine:1", registry.host);
    let cugate = |line: &str| machine.cugate(&format!("{line} --registry-ca ca.pem"));
    let pushing = format!("policy push good.wasm {tag}");
    fails(&mut machine.cugate(&pushing), &["is not trusted", "--registry-ca"]);
    fails(&mut cugate(&pushing.replace("127.0.0.1", "localhost")), &["is not trusted", "name this host"]);
    fails(&mut cugate(&pushing), &["asks for a login", "docker login"]);
    log_in(&machine, &registry.host, "not it");
    assert!(!fails(&mut cugate(&pushing), &["the password is wrong"]).contains("not it"));
    log_in(&machine, &registry.host, PASSWORD);
    cugate(&pushing).succeeds();

    let _arbiter = machine.serve("--policy fair");
    fails(&mut cugate(&format!("policy use {tag}.1")), &["has no tag `1.1`"]);
    let files = "--config config.json:application/vnd.oci.image.config.v1+json team.pub:application/vnd.oci.image.layer.v1.tar+gzip";
    save(&machine, "config.json", b"{}");
    tool(&machine, &format!("oras push --ca-file ca.pem {}.image {files}", &tag[6..])).succeeds();
    fails(&mut cugate(&format!("policy use {tag}.image")), &["a container image"]);
    let stored = registry.blob(&sha256(&harmless("good")));
    fs::write(stored, harmless("evil")).unwrap();
    fails(&mut cugate(&format!("policy use {tag}")), &["does not match its digest"]);
    assert_eq!(history(&machine).len(), 1);
}

#[test]
#[ignore = "needs docker-registry and openssl"]
fn a_self_signed_certificate_is_trusted_if_it_is_the_one_given_in_date_and_names_the_host() {
    let (machine, other) = (machine(), Machine::new());
    let (registry, expired) = (Registry::self_signed(&machine, 2), Registry::self_signed(&other, -1));
    let inspecting = format!("policy inspect oci://{}/mine:1 --registry-ca tls.pem", expired.host);
    fails(&mut other.cugate(&inspecting), &["is not trusted", "must be in date"]);
    log_in(&machine, &registry.host, PASSWORD);
    let pushing = format!("policy push good.wasm oci://{}/mine:1", registry.host);
    fails(&mut machine.cugate(&pushing), &["its issuer is unknown", "--registry-ca"]);
    fails(machine.cugate(&pushing).arg("--registry-ca").arg(other.path("tls.pem")), &["its issuer is unknown"]);
    let trusting = format!("{pushing} --registry-ca tls.pem");
    fails(&mut machine.cugate(&trusting.replace("127.0.0.1", "localhost")), &["is not trusted", "name this host"]);
    fails(&mut machine.cugate(&format!("{trusting} --plain-http")), &["leave out --plain-http"]);
    machine.cugate(&trusting).succeeds();
}

/// Tunnels whatever it is asked for to that address, and tells of each request's first line.
fn tunnel_to(address: String) -> (String, mpsc::Receiver<String>) {
    let (listener, (sender, asked)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let own = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut near in listener.incoming().flatten() {
            let head = BufReader::new(&near).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            sender.send(head.collect::<Vec<_>>().join("\n")).unwrap();
            near.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let far = TcpStream::connect(&address).unwrap();
            for (mut from, mut to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
                std::thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(std::net::Shutdown::Both)));
            }
        }
    });
    (own, asked)
}

#[test]
#[ignore = "needs docker-registry and openssl"]
fn https_goes_through_the_proxy_of_its_variable() {
    let machine = machine();
    let registry = Registry::guarded(&machine);
    let (proxy, asked) = tunnel_to(registry.host.clone());
    log_in(&machine, PROXIED_NAME, PASSWORD);
    let mut pushing =
        machine.cugate(&format!("policy push good.wasm oci://{PROXIED_NAME}/mine:1 --registry-ca ca.pem"));
    pushing.env("https_proxy", proxy).succeeds();
    let heads: Vec<_> = asked.try_iter().collect();
    let is_only_a_tunnel =
        |head: &String| head.starts_with(&format!("CONNECT {PROXIED_NAME}:443")) && !head.contains("Basic");
    assert!(!heads.is_empty() && heads.iter().all(is_only_a_tunnel), "{heads:?}");
}
