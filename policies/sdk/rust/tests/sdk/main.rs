//! The SDK as a policy's author meets it, on its fake host.

mod admission;
mod alarms;
mod fake;
mod modes;
mod names;
mod ranked;
mod ranks;

use cugate_sdk::testing::*;
use cugate_sdk::*;

const MS: Nanos = MILLISECOND;

/// A part with nothing around it but its timers.
struct Bare<T> {
    setup: Setup,
    part: Option<(T, OnTimer<T>)>,
}

type OnTimer<T> = fn(&mut T, u32);

impl<T: 'static> Policy for Bare<T> {
    const NAME: &str = "bare";

    fn new(setup: &Setup) -> Result<Self, String> {
        Ok(Self { setup: setup.clone(), part: None })
    }

    fn timer(&mut self, token: u32) {
        let (part, timer) = self.part.as_mut().unwrap();
        timer(part, token);
    }
}

/// A part on a host with jobs 1 to 3.
struct Rig<T> {
    host: FakeHost<Bare<T>>,
}

impl<T: 'static> Rig<T> {
    fn new(make: impl FnOnce(&Setup) -> T, timer: OnTimer<T>) -> Self {
        let mut host = FakeHost::<Bare<T>>::new(&[]).unwrap();
        assert_eq!(["a", "b", "c"].map(|name| host.join(job(name))), [1, 2, 3]);
        host.call(|bare| bare.part = Some((make(&bare.setup), timer)));
        Self { host }
    }

    fn with<R>(&mut self, call: impl FnOnce(&mut T) -> R) -> R {
        self.host.call(|bare| call(&mut bare.part.as_mut().unwrap().0))
    }
}
