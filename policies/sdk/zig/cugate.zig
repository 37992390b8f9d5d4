//! Write a cugate scheduling policy in Zig: give a struct a `description`, an `init` and the hooks that you need, which
//! hooks.zig lists, and pass it to `exportPolicy`. wit/scheduler.wit has the units of every field and the order of
//! the hooks.
//!
//! What a hook is given lasts until it returns. `std.debug.print` and a panic write to the policy log.

const std = @import("std");
const c = @import("c.zig").c;
const lend = @import("c.zig").lend;
const records = @import("records.zig");

pub const exportPolicy = @import("hooks.zig").exportPolicy;
/// For unit tests.
pub const fake = @import("fake.zig");
pub const allocator = std.heap.c_allocator;

pub const Nanos = records.Nanos;
pub const JobId = records.JobId;
pub const ClientId = records.ClientId;
pub const QueueId = records.QueueId;
pub const LaunchId = records.LaunchId;
pub const RequestId = records.RequestId;
pub const Mode = records.Mode;
pub const Verdict = records.Verdict;
pub const Description = records.Description;
pub const Setup = records.Setup;
pub const Device = records.Device;
pub const Job = records.Job;
pub const Client = records.Client;
pub const Queue = records.Queue;
pub const Launch = records.Launch;
pub const Work = records.Work;
pub const Request = records.Request;
pub const Backlog = records.Backlog;

/// Values as people type them, in labels and hints. Each gives null if the text is no such value.
pub const parse = struct {
    /// `20ms`
    pub const duration = parser(Nanos, c.cugate_parse_duration);
    /// `25%`, from 0 to 1
    pub const fraction = parser(f64, c.cugate_parse_fraction);
    /// `4`
    pub const count = parser(u64, c.cugate_parse_count);
    /// `on` or `off`
    pub const isOn = parser(bool, c.cugate_parse_switch);

    fn parser(Value: type, read: anytype) fn ([:0]const u8) ?Value {
        return struct {
            fn parsed(text: [:0]const u8) ?Value {
                var value: Value = undefined;
                return if (read(text.ptr, &value)) value else null;
            }
        }.parsed;
    }
};

// What a policy may do and ask, by the interfaces of the WIT. Text lasts until the next call of the same function.

pub const host = struct {
    pub const now = c.cugate_host_now;
    pub const release = c.cugate_host_release;
    pub const setTimer = c.cugate_host_set_timer;
    pub const cancelTimer = c.cugate_host_cancel_timer;

    pub fn setJobMode(job: JobId, mode: Mode) void {
        c.cugate_set_job_mode(job, @intFromEnum(mode));
    }

    /// Null returns the queue to its job's mode.
    pub fn setQueueMode(queue: QueueId, mode: ?Mode) void {
        c.cugate_set_queue_mode(queue, if (mode) |own| @intFromEnum(own) else c.CUGATE_MODE_NONE);
    }

    pub fn launchName() [:0]const u8 {
        return std.mem.span(c.cugate_launch_name());
    }

    pub fn log(comptime format: []const u8, arguments: anytype) void {
        const text = std.fmt.allocPrint(allocator, format, arguments) catch @panic("out of memory");
        defer allocator.free(text);
        var message = lend(text);
        c.cugate_host_log(&message);
    }

    pub fn setMetric(name: []const u8, value: f64) void {
        var lent = lend(name);
        c.cugate_host_set_metric(&lent, value);
    }
};

pub const sharing = struct {
    pub const underMps = c.cugate_sharing_under_mps;
};

pub const residency = struct {
    pub const manage = c.cugate_residency_manage;
    pub const evict = c.cugate_residency_evict;
    pub const restore = c.cugate_residency_restore;
    pub const refuse = c.cugate_residency_refuse;
};

pub const pending = struct {
    pub const ofQueue = c.cugate_queue_pending;
    pub const ofJob = c.cugate_job_pending;
};

pub const gpus = struct {
    pub fn current() [:0]const u8 {
        return std.mem.span(c.cugate_gpu());
    }

    pub fn others(job: JobId) []const [:0]const u8 {
        const kept = struct {
            var names: std.ArrayList([:0]const u8) = .empty;
        };
        const list = c.cugate_other_gpus(job);
        kept.names.resize(allocator, list.len) catch @panic("out of memory");
        for (kept.names.items, 0..) |*name, index| name.* = @import("c.zig").text(list.ptr[index]);
        return kept.names.items;
    }
};

pub const tenants = struct {
    pub fn ofJob(job: JobId) [:0]const u8 {
        return std.mem.span(c.cugate_tenant(job));
    }
};
