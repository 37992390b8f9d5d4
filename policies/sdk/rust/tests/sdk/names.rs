//! Source that was written for the first SDK may use any name that has been added since.

use cugate_sdk::host::*;
use cugate_sdk::*;

type RequestId = u8;
struct Backlog(RequestId);
struct Request(Backlog);

mod pending {
    pub const DELAY: u64 = 7;
}

mod parts {
    pub fn tenants(count: u8) -> u8 {
        count + 1
    }
}

struct Early(Vec<Request>);

impl Early {
    fn request_began(&mut self, job: JobId) {
        self.0.push(Request(Backlog(parts::tenants(0))));
        set_job_mode(job, Mode::Gated);
        set_timer(0, pending::DELAY as Nanos);
    }
}

impl Policy for Early {
    const NAME: &str = "early";

    fn new(_: &Setup) -> Result<Self, String> {
        Ok(Self(Vec::new()))
    }

    fn job_busy(&mut self, job: JobId) {
        self.request_began(job);
    }
}

export!(Early);

#[test]
fn a_policy_s_own_names_win() {
    let mut host = testing::FakeHost::<Early>::new(&[]).unwrap();
    let job = host.join(testing::job("a"));
    host.busy(job);
    assert_eq!((host.mode(job), host.policy().0[0].0.0), (Mode::Gated, 1));
}
