//! A fake host, for testing a policy natively and in virtual time. It is the C SDK's, and testing/fake_host.h says more
//! of each function.
//!
//! A test plays the applications. Each call tells the policy what the real host would, in the same order, and applies
//! its actions. There is no watchdog and no limit on the policy. An id that is not there ends the tests.

const std = @import("std");
const c = @import("c.zig").c;
const records = @import("records.zig");

// What happens.

pub const Pair = struct { [:0]const u8, [:0]const u8 };

pub const Setup = struct {
    /// Any other has its fallback.
    settings: []const Pair = &.{},
    max_hold: records.Nanos = 5 * std.time.ns_per_s,
    gpu: [:0]const u8 = "GPU-0",
    embedded: bool = false,
    mps: bool = false,
};

/// Comes first in each test, and makes a fresh policy on an H100 at time zero.
pub fn start(setup: Setup) error{SettingsRejected}!void {
    const reason = rejection(setup) orelse return;
    std.debug.print("the policy rejected its settings: {s}\n", .{reason});
    return error.SettingsRejected;
}

/// The same for settings that may be rejected. It gives the reason, if they are.
pub fn rejection(setup: Setup) ?[:0]const u8 {
    var raw: c.fake_setup_t = .{ .max_hold = setup.max_hold, .gpu = setup.gpu.ptr };
    raw.embedded, raw.mps = .{ setup.embedded, setup.mps };
    fill(&raw.settings, setup.settings);
    return std.mem.span(c.fake_start(raw) orelse return null);
}

pub const Job = struct {
    name: [:0]const u8 = "",
    tenant: [:0]const u8 = "",
    priority: i32 = 0,
    weight: u32 = 100,
    user: u32 = 0,
    labels: []const Pair = &.{},

    fn raw(job: Job) c.fake_job_t {
        var all: c.fake_job_t = .{ .name = job.name.ptr, .tenant = job.tenant.ptr };
        all.priority, all.weight, all.user = .{ job.priority, job.weight, job.user };
        fill(&all.labels, job.labels);
        return all;
    }
};

fn fill(room: []c.fake_pair_t, pairs: []const Pair) void {
    if (pairs.len > room.len) std.debug.panic("too many settings or labels; give at most {}", .{room.len});
    for (pairs, room[0..pairs.len]) |pair, *place| place.* = .{ .key = pair[0].ptr, .value = pair[1].ptr };
}

/// A job joins, with one client and one idle queue.
pub fn join(job: Job) records.JobId {
    return c.fake_join(job.raw());
}

pub fn change(job: records.JobId, to: Job) void {
    c.fake_change(job, to.raw());
}

pub const leave = c.fake_leave;

pub fn setOtherGpus(job: records.JobId, gpus: []const [:0]const u8) void {
    const names = std.heap.c_allocator.allocSentinel(?[*:0]const u8, gpus.len, null) catch @panic("out of memory");
    defer std.heap.c_allocator.free(names);
    for (gpus, names) |gpu, *name| name.* = gpu.ptr;
    c.fake_set_other_gpus(job, @ptrCast(names.ptr));
}

/// The job's first queue.
pub const queue = c.fake_queue;
pub const openQueue = c.fake_open_queue;
pub const closeQueue = c.fake_close_queue;

pub const busy = c.fake_busy;
pub const idle = c.fake_idle;
pub const queueBusy = c.fake_queue_busy;
pub const queueIdle = c.fake_queue_idle;

/// The launch needs no ids, and is pending whether it runs or is held.
pub fn launch(on: records.QueueId, name: [:0]const u8, work: records.Launch) records.LaunchId {
    return c.fake_launch(on, name.ptr, @bitCast(work));
}

pub const setPending = c.fake_set_pending;
pub const complete = c.fake_complete;

/// It arrived `waited` ago, and is due `deadline` after its arrival.
pub const Request = struct { name: [:0]const u8 = "", waited: records.Nanos = 0, deadline: ?records.Nanos = null };

pub fn begin(job: records.JobId, request: Request) records.RequestId {
    const deadline = if (request.deadline) |time| @max(time, 1) else 0;
    return c.fake_begin(job, .{ .name = request.name.ptr, .waited = request.waited, .deadline = deadline });
}

pub const end = c.fake_end;

pub fn hint(job: records.JobId, key: [:0]const u8, value: [:0]const u8) void {
    c.fake_hint(job, key.ptr, value.ptr);
}

/// Time passes, and timers fall due.
pub const advance = c.fake_advance;
/// The same, while the busy queues that may run share the GPU equally.
pub const run = c.fake_run;

/// The policy of `start`, to look into, or to call any other hook of. Then call `settle`, which applies its releases.
pub fn policy(Policy: type) *Policy {
    return &@import("hooks.zig").Hooks(Policy).policy;
}

pub const settle = c.fake_settle;

// What the policy has done. `cugate.host.now` and the like answer too.

pub fn mode(job: records.JobId) records.Mode {
    return @enumFromInt(c.fake_mode(job));
}

/// Its own mode, or else its job's.
pub fn queueMode(of: records.QueueId) records.Mode {
    return @enumFromInt(c.fake_queue_mode(of));
}

pub const isHeld = c.fake_is_held;
pub const gpuTime = c.fake_gpu_time;
pub const longestWait = c.fake_longest_wait;
pub const timers = c.fake_timers;
pub const ignoredActions = c.fake_ignored_actions;

/// The lines from `cugate.host.log`, each with a newline.
pub fn log() [:0]const u8 {
    return std.mem.span(c.fake_log());
}

pub fn metric(name: [:0]const u8) ?f64 {
    const value = c.fake_metric(name.ptr);
    return if (std.math.isNan(value)) null else value;
}

/// The actions of `residency` so far, a line each, as in "manage\nevict 1\n".
pub fn moves() [:0]const u8 {
    return std.mem.span(c.fake_moves());
}
