//! Bytes on the job's account for one GPU.

use crate::link::client::Link;

/// They stay on the account until this is dropped.
pub struct Charge {
    link: &'static Link,
    bytes: u64,
}

impl Charge {
    /// Gives nothing if the cap or the policy refuses.
    pub fn new(link: &'static Link, bytes: usize) -> Option<Self> {
        // No GPU has this much, and the driver will say so; the account must not overflow meanwhile.
        let bytes = (bytes as u64).min(1 << 48);
        let granted = link.may_allocate(bytes) && link.line.account.charge(bytes, link.line.process.settings.memory);
        granted.then(|| Self { link, bytes })
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.link.line.account.refund(self.bytes);
        self.link.line.process.wakeup.needed.raise();
    }
}

/// What the cap leaves free, and the cap. Frameworks size themselves to these.
pub fn view(link: &Link) -> Option<(u64, u64)> {
    link.line.process.settings.memory.map(|cap| (cap.saturating_sub(link.line.account.job()), cap))
}
