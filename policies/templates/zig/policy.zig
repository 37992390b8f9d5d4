const std = @import("std");
const cugate = @import("cugate");

const Turns = struct {
    pub const description: cugate.Description = .{
        .name = "my-policy",
        .about = "Busy jobs take turns, and one that has just woken goes first",
        .settings = &.{.{ .key = "slice", .fallback = "10ms", .about = "The length of a turn" }},
    };

    slice: cugate.Nanos,
    /// The busy jobs. The one in front has the GPU.
    line: std.ArrayList(cugate.JobId) = .empty,

    pub fn init(setup: cugate.Setup) Turns {
        return .{ .slice = setup.duration("slice") };
    }

    pub fn jobBusy(self: *Turns, job: cugate.JobId) !void {
        try self.line.insert(cugate.allocator, 0, job);
        self.schedule();
    }

    pub fn jobIdle(self: *Turns, job: cugate.JobId) void {
        _ = self.line.orderedRemove(std.mem.indexOfScalar(cugate.JobId, self.line.items, job).?);
        self.schedule();
    }

    pub fn timer(self: *Turns, _: u32) !void {
        if (self.line.pop()) |job| try self.jobBusy(job);
    }

    fn schedule(self: Turns) void {
        for (self.line.items, 0..) |job, place| cugate.host.setJobMode(job, if (place == 0) .gated else .closed);
        if (self.line.items.len > 1) cugate.host.setTimer(0, self.slice);
    }
};

comptime {
    cugate.exportPolicy(Turns);
}
