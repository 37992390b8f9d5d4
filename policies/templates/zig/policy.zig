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

// Run these with `zig build test`. sdk/fake.zig has all that a test can do and see.
const fake = cugate.fake;
const expectEqual = std.testing.expectEqual;
const millisecond = std.time.ns_per_ms;

fn busyJob(name: [:0]const u8) cugate.JobId {
    const job = fake.join(.{ .name = name });
    fake.busy(job);
    return job;
}

test "a job that wakes goes first" {
    try fake.start(.{});
    const train, const serve = .{ busyJob("train"), busyJob("serve") };
    try expectEqual(.gated, fake.mode(serve));
    try expectEqual(.closed, fake.mode(train));
    fake.idle(serve);
    try expectEqual(.gated, fake.mode(train));
}

test "busy jobs take turns of one slice" {
    try fake.start(.{ .settings = &.{.{ "slice", "4ms" }} });
    const first, const second = .{ busyJob("first"), busyJob("second") };
    fake.run(80 * millisecond);
    try expectEqual(40 * millisecond, fake.gpuTime(first));
    try expectEqual(40 * millisecond, fake.gpuTime(second));
    try expectEqual(4 * millisecond, fake.longestWait(first));
}

test "a slice needs a unit" {
    const rejection = fake.rejection(.{ .settings = &.{.{ "slice", "4" }} }) orelse "";
    try std.testing.expect(std.mem.indexOf(u8, rejection, "not a duration") != null);
}
