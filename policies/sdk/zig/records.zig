//! What hooks are given. Records without text are laid out as in the C bindings.

const std = @import("std");
const c = @import("c.zig").c;

pub const Nanos = u64;
pub const JobId = u32;
pub const ClientId = u32;
pub const QueueId = u32;
pub const LaunchId = u64;
pub const RequestId = u64;

pub const Mode = enum(u8) { open, gated, closed, ask };
pub const Verdict = enum(u8) { run, hold };

pub const Queue = c.cugate_queue_t;
pub const Work = c.cugate_work_t;
pub const Backlog = c.cugate_backlog_t;

/// A piece of work on its way to the GPU. The defaults are for tests.
pub const Launch = extern struct {
    id: LaunchId = 0,
    job: JobId = 0,
    queue: QueueId = 0,
    thread: u32 = 0,
    kind: enum(u8) { kernel, graph, copy, memset } = .kernel,
    name_hash: u32 = 0,
    grid: c.cugate_dim3_t = .{},
    block: c.cugate_dim3_t = .{},
    shared_memory: u32 = 0,
    registers: u32 = 0,
    bytes: u64 = 0,
    /// Zero until it has been measured.
    estimate: Nanos = 0,
};

pub const Device = struct {
    name: [:0]const u8,
    multiprocessors: u32,
    threads_per_multiprocessor: u32,
    blocks_per_multiprocessor: u32,
    registers_per_multiprocessor: u32,
    shared_memory_per_multiprocessor: u32,
    memory: u64,
};

pub const Description = struct {
    /// Saved state passes only between policies of the same name.
    name: [:0]const u8,
    about: [:0]const u8 = "",
    /// What `--set` may name. `fallback` is the value when the user gives none.
    settings: []const struct { key: [:0]const u8, fallback: [:0]const u8, about: [:0]const u8 = "" } = &.{},
    /// Handed to a successor's `restore`.
    state_version: u32 = 0,
};

pub const Setup = struct {
    device: Device,
    placement: enum(u8) { embedded, shared },
    max_hold: Nanos,
    raw: *const c.cugate_setup_t,

    /// This and the next four read a setting, or reject it and return an empty value.
    pub fn text(self: Setup, key: [:0]const u8) [:0]const u8 {
        return std.mem.span(c.cugate_setting(self.raw, key.ptr));
    }

    /// `20ms`
    pub fn duration(self: Setup, key: [:0]const u8) Nanos {
        return c.cugate_duration(self.raw, key.ptr);
    }

    /// `25%`, from 0 to 1
    pub fn fraction(self: Setup, key: [:0]const u8) f64 {
        return c.cugate_fraction(self.raw, key.ptr);
    }

    /// `4`
    pub fn count(self: Setup, key: [:0]const u8) u64 {
        return c.cugate_count(self.raw, key.ptr);
    }

    /// `on` or `off`
    pub fn isOn(self: Setup, key: [:0]const u8) bool {
        return c.cugate_switch(self.raw, key.ptr);
    }

    /// The user sees the first reason, and the previous policy stays.
    pub fn reject(_: Setup, reason: [:0]const u8) void {
        c.cugate_reject("%s", reason.ptr);
    }
};

pub const Job = struct {
    id: JobId,
    name: [:0]const u8,
    user: u32,
    priority: i32,
    weight: u32,
    raw: *const c.cugate_job_t,

    /// The value from `--label KEY=VALUE`.
    pub fn label(self: Job, key: [:0]const u8) ?[:0]const u8 {
        return std.mem.span(c.cugate_label(self.raw, key.ptr) orelse return null);
    }

    /// The job's labels in turn, from index 0 until null.
    pub fn labelAt(self: Job, index: usize) ?struct { key: [:0]const u8, value: [:0]const u8 } {
        if (index >= self.raw.labels.len) return null;
        const pair = self.raw.labels.ptr[index];
        return .{ .key = @import("c.zig").text(pair.key), .value = @import("c.zig").text(pair.value) };
    }
};

pub const Client = struct { id: ClientId, job: JobId, name: [:0]const u8 };

pub const Request = struct {
    id: RequestId,
    job: JobId,
    client: ClientId,
    thread: u32,
    name: [:0]const u8,
    arrival: Nanos,
    deadline: ?Nanos,
};
