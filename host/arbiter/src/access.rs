//! Who may do what. Users are known by their socket's credentials.

use std::collections::BTreeMap;

#[derive(Clone, Debug, Default)]
pub struct Access {
    /// The group that may join. Without one, only the operator may.
    pub group: Option<u32>,
    /// The highest priority that anybody but the operator may claim.
    pub max_priority: Option<i32>,
    /// The same by user id, in place of `max_priority`.
    pub user_max_priority: BTreeMap<u32, i32>,
}

/// The operator is the arbiter's own user, or root.
pub fn is_operator(user: u32) -> bool {
    user == 0 || user == rustix::process::geteuid().as_raw()
}

impl Access {
    /// Membership of the group is the kernel's to check, by the socket's permissions.
    pub fn admits(&self, user: u32) -> bool {
        self.group.is_some() || is_operator(user)
    }

    pub fn priority_cap(&self, user: u32) -> i32 {
        let cap = self.user_max_priority.get(&user).copied().or(self.max_priority);
        cap.filter(|_| !is_operator(user)).unwrap_or(i32::MAX)
    }
}
