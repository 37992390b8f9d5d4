//! What the template's tests leave untried of Zig's fake host. tests/languages.sh puts this file in a new project.

const std = @import("std");
const cugate = @import("cugate");
const fake = cugate.fake;
const host = cugate.host;
const expectEqual = std.testing.expectEqual;

/// Asks about every launch and holds it, and logs what it hears.
const Witness = struct {
    pub const description: cugate.Description = .{ .name = "witness" };

    max_hold: cugate.Nanos,

    pub fn init(setup: cugate.Setup) Witness {
        return .{ .max_hold = setup.max_hold };
    }
    pub fn jobChanged(_: *Witness, job: cugate.Job) void {
        host.log("{s} of {s} has {s}", .{ job.name, cugate.tenants.ofJob(job.id), job.labelAt(0).?.key });
        host.setQueueMode(fake.queue(job.id), .ask);
    }
    pub fn launch(_: *Witness, it: cugate.Launch) cugate.Verdict {
        host.log("{t} {s}", .{ it.kind, host.launchName() });
        host.setTimer(@intCast(it.id), it.estimate);
        return .hold;
    }
    pub fn timer(_: *Witness, token: u32) void {
        host.release(token);
        host.setMetric("released", @floatFromInt(host.now()));
    }
    pub fn hint(_: *Witness, _: cugate.JobId, key: []const u8, value: []const u8) void {
        host.log("{s}={s}", .{ key, value });
    }
    pub fn requestBegan(_: *Witness, it: cugate.Request) void {
        host.log("{s} arrived {} due {?}", .{ it.name, it.arrival, it.deadline });
    }
    pub fn gpusChanged(_: *Witness, job: cugate.JobId) void {
        host.log("on {s} and {s}", .{ cugate.gpus.current(), cugate.gpus.others(job)[0] });
        cugate.residency.evict(job);
    }
};

comptime {
    cugate.exportPolicy(Witness);
}

test "every declaration compiles" {
    std.testing.refAllDecls(fake);
}

test "what a test gives reaches the policy" {
    try fake.start(.{ .max_hold = 7, .gpu = "GPU-7" });
    try expectEqual(7, fake.policy(Witness).max_hold);
    const job = fake.join(.{});
    fake.change(job, .{ .name = "serve", .tenant = "research", .labels = &.{.{ "limit", "5%" }} });
    try expectEqual(.ask, fake.queueMode(fake.queue(job)));

    const held = fake.launch(fake.queue(job), "fill", .{ .kind = .memset, .estimate = 3000 });
    try std.testing.expect(fake.isHeld(held) and fake.metric("released") == null);
    fake.advance(5000);
    try std.testing.expect(!fake.isHeld(held) and fake.metric("released") == 3000);

    _ = fake.begin(job, .{ .name = "chat", .waited = 1000, .deadline = 3000 });
    fake.hint(job, "phase", "decode");
    fake.setOtherGpus(job, &.{ "GPU-2", "GPU-1" });
    try std.testing.expectEqualStrings("evict 1\n", fake.moves());
    try std.testing.expectEqualStrings(
        \\serve of research has limit
        \\memset fill
        \\deadline=2us
        \\request=begin
        \\chat arrived 4000 due 7000
        \\phase=decode
        \\on GPU-7 and GPU-1
        \\
    , fake.log());
}
