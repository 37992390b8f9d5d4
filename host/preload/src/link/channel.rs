//! What differs between the two placements: how reports reach the scheduler.

use cugate_ipc::message::Report;

use super::line::Generation;

pub trait Channel: Sync {
    /// Never waits for the arbiter. Reports for an earlier connection are dropped.
    fn send(&self, generation: Generation, reports: &mut dyn Iterator<Item = Report>);

    /// Sends what an earlier call could not, and says whether some remains.
    fn flush(&self) -> bool {
        false
    }

    /// Waits a little for all that is unsent to leave, and says whether it has.
    fn keeps_up(&self) -> bool {
        true
    }

    /// Gives up on the present connection.
    fn hang_up(&self) {}

    /// Passes on the last reports and outputs, at exit.
    fn finish(&self);

    /// In a forked child, which must not keep the parent's connection alive.
    fn leave_to_parent(&self) {}
}
