//! Whatever a registry does wrong is named, and the running policy stays.

use super::*;

const WASM: &str = "application/wasm";

#[test]
fn each_fault_is_named_and_changes_nothing() {
    let (machine, mock) = (machine(), Mock::start());
    let _arbiter = machine.serve("--policy fair --policy-limit file-size=1MiB");
    let job = start_job(&machine, "job", "");
    let refused = |tag: &str, causes: &[&str]| {
        let said = fails(&mut machine.cugate(&format!("policy use {}", mock.reference(tag))), causes);
        assert!(said.lines().count() == 1 && !said.trim().contains(char::is_control), "{said:?}");
    };
    refused("absent", &["has no tag `absent`", "cugate policy push"]);
    mock.store_layer("image", "application/vnd.docker.container.image.v1+json", "application/tar", b"files");
    refused("image", &["a container image"]);
    mock.store(Some("index"), r#"{"manifests": []}"#);
    refused("index", &["a container image for several platforms"]);
    mock.store_layer("chart", "", "chart\x1b[2J\n", b"files");
    refused("chart", &["a file of type `chart\\u{1b}[2J\\n`"]);
    mock.store(Some("page"), "<html>");
    refused("page", &["not an OCI manifest"]);
    mock.store(Some("vast"), vec![b' '; 5 << 20]);
    refused("vast", &["over 4 MiB"]);
    mock.store(Some("path"), json!({ "layers": [{ "mediaType": WASM, "digest": "sha256:../../key" }] }).to_string());
    refused("path", &["a digest must be"]);
    mock.store_layer("text", "", WASM, b"hello");
    refused("text", &["found text"]);

    let heavy = vec![0; 2 << 20];
    mock.store_layer("heavy", "", WASM, &heavy);
    refused("heavy", &["2.0 MiB", "larger than 1MiB", "file-size"]);
    assert_eq!(mock.count(&[&sha256(&heavy)]), 0);

    let manifest = mock.store_layer("good", "", WASM, &harmless("good"));
    mock.twist_only(&manifest, |usual| Answer { body: [&usual.body[..], b" "].concat(), ..usual });
    refused("good", &[&manifest, "does not match its digest"]);
    type Twist = fn(Answer) -> Answer;
    let twists: [(Twist, &str); 9] = [
        (|usual| Answer { body: harmless("evil"), ..usual }, "does not match its digest"),
        (|usual| Answer { body: usual.body[1..].into(), ..usual }, "does not match its digest"),
        (|_| Answer::new(404, ""), "404"),
        (|usual| Answer { body: vec![0; 8 << 20], ..usual }, "is larger than the"),
        (|usual| Answer { body: vec![0; 8 << 20], hides_length: true, stalls: true, ..usual }, "is larger than the"),
        (|usual| Answer { cut_at: Some(1000), ..usual }, "cut its reply short"),
        (|usual| Answer { cut_at: Some(1000), hides_length: true, ..usual }, "short, at"),
        (|_| Answer::new(307, "").with("Location", ""), "redirects without end"),
        (|_| Answer::new(500, r#"{"errors": [{"message": "disk\u001b[2J\nfull"}]}"#), "disk\\u{1b}[2J\\nfull"),
    ];
    for (twist, cause) in twists {
        mock.twist_only("/blobs/", twist);
        refused("good", &[cause]);
    }
    for (part, cut_at) in [("GET /v2/", 0), ("/manifests/", 10), ("/blobs/", 1000)] {
        mock.twist_only(part, move |usual| Answer { cut_at: Some(cut_at), stalls: true, ..usual });
        let mut impatient = machine.cugate(&format!("policy use {} --registry-timeout 200ms", mock.reference("good")));
        fails(&mut impatient, &["is silent for 200ms", "--registry-timeout"]);
    }
    assert_eq!(history(&machine).len(), 1);

    mock.behave();
    machine.cugate(&format!("policy use {}", mock.reference("good"))).succeeds();
    job.succeeds();
}

#[test]
fn a_mistake_in_a_command_is_named_before_anything_is_sent() {
    let (machine, mock) = (machine(), Mock::start());
    let (tag, digest) = (mock.reference("1"), format!("{}@sha256:{}", mock.reference("1"), sha256(b"")));
    fs::write(machine.path("empty.toml"), "verify-keys = []").unwrap();
    for (line, cause) in [
        (format!("policy push {tag} good.wasm"), "the file comes first"),
        (format!("policy push team.pub {tag}"), "found text"),
        (format!("policy push good.wasm {digest}"), "give a tag"),
        (format!("policy inspect {tag} --verify-key team.key"), "give the public half"),
        (format!("policy inspect {tag} --verify-key absent.pub"), "absent.pub: No such file"),
        (format!("policy inspect {tag} --registry-ca team.pub"), "holds no certificate"),
        (format!("policy sign {tag} --key team.pub"), "give the private half"),
        ("policy check good.wasm --verify-key team.pub".into(), "needs an oci:// policy"),
        ("policy use good.wasm --verify-key team.pub".into(), "needs an oci:// policy"),
        ("run --verify-key team.pub true".into(), "needs an oci:// policy"),
        ("serve --follow 1s".into(), "--follow needs"),
        (format!("serve --follow 1s --policy {digest}"), "--follow needs"),
        (format!("serve --follow 1s --policy {tag} --policy-sha256 00"), "--follow needs"),
        (format!("policy inspect {}/mine:1", mock.host), "begins with oci://"),
        (format!("policy inspect https://me:secret@{}/mine", mock.host), "`https://***@"),
        ("serve --config empty.toml".into(), "line 1, key `verify-keys`"),
    ] {
        fails(&mut machine.cugate(&line), &[cause]);
    }
    assert!(mock.asked().is_empty());
}
