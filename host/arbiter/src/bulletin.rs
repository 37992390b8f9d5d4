//! Tells each `cugate run` when the policy comes from another source, since its job's labels may then mean nothing.

use cugate_ipc::message::Reply;

use crate::connections::Connections;

/// The source that they all know of.
pub struct Bulletin(pub String);

impl Bulletin {
    pub fn update(&mut self, in_force: &str, connections: &mut Connections) {
        if self.0 != in_force {
            self.0 = in_force.into();
            connections.tell_runners(|_| true, &Reply::Policy(in_force.to_string()));
        }
    }
}
