//! Where credentials come from, and where they never go.

use std::os::unix::fs::PermissionsExt;

use super::*;

const TOKEN: &str = "a-short-lived-token";

/// Makes the mock ask for this authorization, and quote a wrong one.
fn guard(mock: &Mock, challenge: String, wanted: String) {
    mock.twist(move |asked, usual| match asked.authorization == wanted {
        true => usual,
        false => Answer::new(401, json!({ "errors": [{ "message": asked.authorization }] }).to_string())
            .with("WWW-Authenticate", &challenge),
    });
}

fn guard_with_password(mock: &Mock) {
    guard(mock, "Basic realm=\"tests\"".into(), format!("Basic {}", basic(PASSWORD)));
}

/// Gives `docker-credential-NAME` this body.
fn with_helper(machine: Machine, name: &str, script: &str) -> Machine {
    let path = machine.path(&format!("docker-credential-{name}"));
    fs::write(machine.path("script"), format!("#!/bin/sh\nread -r server\n{script}\n")).unwrap();
    // A file that we have had open for writing may be busy still, in the child of another test.
    machine.command("cp").arg("script").arg(&path).succeeds();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    let search = format!("{}:{}", machine.path("").display(), std::env::var("PATH").unwrap());
    machine.with_variable("PATH", &search)
}

#[test]
fn they_come_from_dockers_config_and_its_helpers() {
    let mock = Mock::start();
    guard_with_password(&mock);
    let answer = json!({ "Username": USER, "Secret": PASSWORD });
    let machine = with_helper(machine(), "vault", &format!("[ $1:$server = get:{} ] && echo '{answer}'", mock.host));
    let machine = with_helper(machine, "broken", &format!("echo '{answer}'; echo '{answer}' >&2; exit 1"));
    let (host, pushing) = (&*mock.host, format!("policy push good.wasm {}", mock.reference("1")));
    for config in [
        json!({ "auths": { format!("https://{host}/v2/"): { "auth": basic(PASSWORD) } } }),
        json!({ "auths": { host: { "username": USER, "password": PASSWORD } } }),
        json!({ "auths": { host: {} }, "credsStore": "vault" }),
        json!({ "auths": { host: { "auth": basic("stale") } }, "credsStore": "vault" }),
        json!({ "auths": { host: { "auth": basic(PASSWORD), "identitytoken": "" } }, "credsStore": "" }),
        json!({ "credHelpers": { host: "vault" }, "credsStore": "broken" }),
    ] {
        write_docker_config(&machine, config);
        machine.cugate(&pushing).succeeds();
    }
    for (config, cause) in [
        (json!({ "auths": { "elsewhere.test": { "auth": basic(PASSWORD) } } }), "has no credentials for it"),
        (json!({ "auths": PASSWORD }), "config.json is malformed"),
        (json!({ "credsStore": "absent" }), "is not on PATH"),
        (json!({ "credsStore": "broken" }), "docker-credential-broken gave no credentials"),
    ] {
        write_docker_config(&machine, config);
        assert!(!fails(&mut machine.cugate(&pushing), &[cause, "docker login"]).contains(PASSWORD));
    }
}

#[test]
fn a_token_is_got_with_a_password_an_identity_token_or_nothing() {
    let (machine, mock, service) = (machine(), Mock::start(), Mock::start());
    let challenge =
        format!(r#"Bearer realm="http://{}/token",service="a b",scope="repository:mine:pull,push""#, service.host);
    guard(&mock, challenge, format!("Bearer {TOKEN}"));
    service.twist(|asked, _| match asked.authorization == format!("Basic {}", basic("wrong")) {
        true => Answer::new(401, ""),
        false if asked.body.is_empty() => Answer::new(200, json!({ "token": TOKEN }).to_string()),
        false => Answer::new(200, json!({ "access_token": TOKEN }).to_string()),
    });
    push(&machine, "good.wasm", &mock.reference("1"));
    log_in(&machine, &mock.host, PASSWORD);
    push(&machine, "good.wasm", &mock.reference("1"));
    write_docker_config(&machine, json!({ "auths": { &mock.host: { "identitytoken": "lasting" } } }));
    push(&machine, "good.wasm", &mock.reference("1"));
    let [anonymous, known, refreshed] = &service.asked()[..] else { panic!("{:?}", service.asked()) };
    let wanted = "service=a+b&scope=repository%3Amine%3Apull%2Cpush";
    assert_eq!((&*anonymous.line, &*anonymous.authorization), (&*format!("GET /token?{wanted}"), ""));
    assert_eq!(known.authorization, format!("Basic {}", basic(PASSWORD)));
    assert_says(&String::from_utf8_lossy(&refreshed.body), &["grant_type=refresh_token&refresh_token=lasting", wanted]);
    log_in(&machine, &mock.host, "wrong");
    fails(&mut machine.cugate(&format!("policy inspect {}", mock.reference("1"))), &["the password is wrong"]);
    assert_eq!(service.asked().len(), 4);
    service.twist(|_, _| Answer::new(404, ""));
    fails(&mut machine.cugate(&format!("policy inspect {}", mock.reference("1"))), &["cannot log in", "404"]);
}

#[test]
fn a_token_that_has_expired_or_allows_too_little_is_replaced() {
    for refusal in [401, 403] {
        let (machine, mock) = (machine(), Mock::start());
        let challenge = format!(r#"Bearer realm="http://{}/token""#, mock.host);
        let mut issued = 0;
        // Each serves for one request.
        mock.twist(move |asked, usual| match &*asked.authorization {
            _ if asked.line.contains("/token") => {
                Answer::new(200, json!({ "token": format!("t{issued}") }).to_string())
            }
            given if given == format!("Bearer t{issued}") => {
                issued += 1;
                usual
            }
            given => Answer::new(if given.is_empty() { 401 } else { refusal }, "").with("WWW-Authenticate", &challenge),
        });
        push_signed(&machine, "good.wasm", &mock.reference("1"));
        machine.cugate(&format!("policy inspect {} --verify-key team.pub", mock.reference("1"))).succeeds();
    }
}

#[test]
fn another_host_gets_none_by_a_redirect_an_upload_or_a_challenge_of_its_own() {
    let (machine, mock, storage) = (machine(), Mock::start(), Mock::start());
    let elsewhere = format!("http://{}", storage.host);
    let challenge = format!(r#"Bearer realm="{elsewhere}/token""#);
    mock.twist(move |asked, usual| match asked.line.split_once(' ').unwrap() {
        _ if asked.authorization != format!("Basic {}", basic(PASSWORD)) => Answer::new(401, ""),
        ("POST", _) => Answer::new(202, "").with("Location", format!("{elsewhere}/upload?grant=signed")),
        ("GET", path) if path.contains("/blobs/") => {
            Answer::new(307, "").with("Location", format!("{elsewhere}{path}"))
        }
        _ => usual,
    });
    log_in(&machine, &mock.host, PASSWORD);
    push(&machine, "good.wasm", &mock.reference("1"));
    push(&machine, "better.wasm", &mock.reference("2"));
    machine.cugate(&format!("policy inspect {}", mock.reference("1"))).succeeds();
    storage.twist(move |_, _| Answer::new(401, "").with("WWW-Authenticate", &challenge));
    fails(&mut machine.cugate(&format!("policy inspect {}", mock.reference("2"))), &[&storage.host, "401"]);
    let pushing = format!("policy push buggy.wasm {}", mock.reference("3"));
    assert!(!fails(&mut machine.cugate(&pushing), &[&storage.host, "401"]).contains("grant"));
    assert_eq!(
        [&["PUT /upload?grant=signed&digest="][..], &["GET", "/blobs/"], &["token"]].map(|it| storage.count(it)),
        [5, 2, 0]
    );
    assert!(storage.asked().iter().all(|asked| asked.authorization.is_empty()), "{:?}", storage.asked());
}

#[test]
fn none_reaches_a_message_the_log_or_the_status() {
    let (machine, mock) = (machine(), Mock::start());
    guard_with_password(&mock);
    log_in(&machine, &mock.host, PASSWORD);
    push(&machine, "good.wasm", &mock.reference("1"));
    let mut arbiter = machine.serve(&format!("--policy {} --follow 100ms", mock.reference("1")));
    mock.twist(|asked, _| {
        Answer::new(
            400,
            json!({ "errors": [{ "message": format!("{} {PASSWORD}", asked.authorization) }] }).to_string(),
        )
    });
    let mut said = wait_for_trouble(&machine, "(Basic *** ***)").to_string();
    arbiter.wait_for_stderr("400");

    // A new password is noticed.
    guard(&mock, "Basic".into(), format!("Basic {}", basic("a new one")));
    said += &wait_for_trouble(&machine, "the password is wrong").to_string();
    log_in(&machine, &mock.host, "a new one");
    arbiter.wait_for_stderr("again");
    said += &(arbiter.stderr() + &fs::read_to_string(machine.path("run/choice.json")).unwrap());

    let typed = format!("oci://me:sesame@{}/mine:1", mock.host);
    for line in [
        "serve --policy REF",
        "run --policy REF true",
        "simulate --policy REF",
        "policy use REF",
        "policy push fair REF",
    ] {
        said += &fails(&mut machine.cugate(&line.replace("REF", &typed)), &["docker login"]);
    }
    assert!(
        !["sesame", "a new one", &basic(PASSWORD), &basic("a new one")].iter().any(|it| said.contains(it)),
        "{said}"
    );
}

#[test]
fn plain_http_goes_through_the_proxy_of_its_variable_but_not_to_the_loopback_address() {
    let (machine, mock, proxy) = (machine(), Mock::start(), Mock::start());
    let through_proxy =
        |line: &str| machine.cugate(line).env("HTTP_PROXY", format!("http://{}", proxy.host)).succeeds();
    through_proxy(&format!("policy push good.wasm {}", mock.reference("1")));
    assert!(proxy.asked().is_empty());
    through_proxy("policy push good.wasm oci://registry.team.test/mine:1 --plain-http");
    assert_eq!(proxy.count(&["PUT http://registry.team.test/v2/mine/manifests/1"]), 1);

    // This is the loopback address too, but not by a name that spares it the proxy.
    let own = Mock::start();
    let pushing =
        format!("policy push good.wasm oci://{}/mine:1 --plain-http", own.host.replace("127.0.0.1", "0.0.0.0"));
    machine.cugate(&pushing).env("HTTP_PROXY", &proxy.host).env("no_proxy", "elsewhere.test, 0.0.0.0").succeeds();
    assert_eq!((own.count(&["PUT /v2/mine/manifests/1"]), proxy.count(&["0.0.0.0"])), (1, 0));
}
