//! Three machines follow one tag in a real registry, each under a running job.

use rustix::process::Signal;

use super::real::Registry;
use super::*;

#[test]
#[ignore = "needs docker-registry"]
fn three_arbiters_follow_a_good_push_a_bad_one_and_an_outage() {
    let (mut registry, author) = (Registry::open("127.0.17.1"), machine());
    let tag = format!("oci://{}/team/mine:stable", registry.host);
    push_signed(&author, "good.wasm", &tag);
    let flags = format!("--policy {tag} --follow 100ms --verify-key {}", author.path("team.pub").display());
    let fleet = [(); 3].map(|()| Machine::new().with_own_cache());
    let mut arbiters = Vec::from_iter(fleet.iter().map(|node| node.serve(&flags)));
    let jobs = fleet.each_ref().map(|node| start_job(node, "job", ""));
    let all_come_to = |name, cause| fleet.iter().for_each(|node| drop(wait_for_policy(node, name, cause)));
    let all_make_progress = || {
        for node in &fleet {
            let launches = |job: &Value| job["usage"]["launches"].as_u64().unwrap();
            let before = launches(&node.wait_for_job("job", |_| true));
            node.wait_for_job("job", |job| launches(job) > before);
        }
    };
    all_come_to("good", "start");

    let better = push_signed(&author, "better.wasm", &tag);
    all_come_to("better", "follow");
    all_make_progress();

    push_signed(&author, "buggy.wasm", &tag);
    all_come_to("better", "fallback");
    fleet.iter().for_each(|node| drop(wait_for_trouble(node, "was ejected")));
    let looks = || registry.count(&["HEAD", "/manifests/stable"]);
    let before = looks();
    wait_until("many more looks at the tag", || looks() > before + 15);
    let buggy = sha256(&fs::read(author.path("buggy.wasm")).unwrap());
    assert_eq!(registry.count(&["GET", &buggy]), 3);
    assert!(fleet.iter().all(|node| history(node).len() == 4));

    registry.stop();
    fleet.iter().for_each(|node| drop(wait_for_trouble(node, "cannot reach")));
    all_make_progress();
    let stopped = arbiters.remove(0);
    stopped.signal(Signal::TERM);
    stopped.succeeds();
    let mut restarted = fleet[0].serve(&flags);
    assert_eq!(wait_for_policy(&fleet[0], "better", "start")["term"]["provenance"]["digest"], digest_of(&better));
    restarted.wait_for_stderr("cannot reach");
    assert_says(&restarted.stderr(), &["starting with the last verified policy", digest_of(&better)]);

    registry.start();
    fleet.iter().for_each(|node| drop(wait_for_trouble(node, "was ejected")));
    save(&author, "fixed.wasm", &harmless("fixed"));
    push_signed(&author, "fixed.wasm", &tag);
    all_come_to("fixed", "follow");
    all_make_progress();
    assert_eq!(registry.count(&["GET", &buggy]), 0);
    for (node, job) in fleet.iter().zip(jobs) {
        assert_eq!(history(node).iter().filter(|term| term["name"] == "buggy").count(), 1);
        wait_until("no warning", || node.status().unwrap()["warnings"] == json!([]));
        job.succeeds();
    }
}
