//! The twin of ../c/policy.c.

const std = @import("std");
const cugate = @import("cugate");
const host = cugate.host;

fn hash(text: []const u8) u64 {
    var value: u64 = 0;
    for (text) |letter| value = (value * 31 + letter) % 1000003;
    return value;
}

const Echo = struct {
    pub const description: cugate.Description = .{ .name = "echo", .state_version = 7 };

    sum: u64 = 0,
    launches: u64 = 0,
    held: std.AutoHashMapUnmanaged(cugate.QueueId, cugate.LaunchId) = .empty,

    fn mix(self: *Echo, values: []const u64) void {
        for (values) |value| self.sum = (self.sum * 31 + value % 1000003) % 1000003;
    }

    pub fn init(it: cugate.Setup) Echo {
        var self: Echo = .{};
        const gpu = it.device;
        self.mix(&.{ hash(gpu.name), gpu.multiprocessors, gpu.threads_per_multiprocessor });
        self.mix(&.{ gpu.blocks_per_multiprocessor, gpu.registers_per_multiprocessor });
        self.mix(&.{ gpu.shared_memory_per_multiprocessor, gpu.memory, @intFromEnum(it.placement), it.max_hold });
        self.mix(&.{hash(cugate.gpus.current())});
        return self;
    }

    pub fn jobJoined(self: *Echo, job: cugate.Job) void {
        self.jobChanged(job);
        host.setJobMode(job.id, .ask);
    }
    pub fn jobChanged(self: *Echo, it: cugate.Job) void {
        const label = it.label("limit") orelse "";
        var index: usize = 0;
        while (it.labelAt(index)) |pair| : (index += 1) std.debug.assert(it.label(pair.key).?.ptr == pair.value.ptr);
        self.mix(&.{ 1, it.id, hash(it.name), it.user, @intCast(it.priority + 1000), it.weight, hash(label) });
        self.mix(&.{hash(cugate.tenants.ofJob(it.id))});
    }
    pub fn jobLeft(self: *Echo, job: u32) void {
        self.mix(&.{ 2, job });
    }
    pub fn clientJoined(self: *Echo, it: cugate.Client) void {
        self.mix(&.{ 3, it.id, it.job, hash(it.name) });
    }
    pub fn clientLeft(self: *Echo, job: u32, client: u32) void {
        self.mix(&.{ 4, job, client });
    }
    pub fn queueOpened(self: *Echo, it: cugate.Queue) void {
        self.mix(&.{ 5, it.id, it.client, it.job, it.thread, @intCast(it.cuda_priority + 1000) });
    }
    pub fn queueClosed(self: *Echo, job: u32, queue: u32) void {
        self.mix(&.{ 6, job, queue });
    }
    pub fn queueBusy(self: *Echo, job: u32, queue: u32) void {
        self.mix(&.{ 7, job, queue, host.now() });
    }
    pub fn queueIdle(self: *Echo, _: u32, queue: u32) void {
        host.cancelTimer(queue);
        host.setQueueMode(queue, if (self.sum % 4 > 0) null else .gated);
        host.setMetric("sum", @floatFromInt(self.sum));
    }
    pub fn queueWaits(self: *Echo, job: u32, queue: u32, other: u32) void {
        self.mix(&.{ 8, job, queue, other });
    }
    pub fn synchronized(self: *Echo, job: u32, client: u32, thread: u32) void {
        self.mix(&.{ 9, job, client, thread });
    }
    pub fn completed(self: *Echo, it: cugate.Work) void {
        self.mix(&.{ it.job, it.queue, it.launches, it.gpu_time, it.through });
    }
    pub fn hint(self: *Echo, job: u32, key: []const u8, value: []const u8) void {
        self.mix(&.{ job, hash(key), hash(value) });
    }
    pub fn memoryChanged(self: *Echo, job: u32, bytes: u64) void {
        self.mix(&.{ 10, job, bytes });
    }
    pub fn allowAllocation(self: *Echo, job: u32, bytes: u64) bool {
        self.mix(&.{ 11, job, bytes });
        return true;
    }

    pub fn requestBegan(self: *Echo, it: cugate.Request) void {
        self.mix(&.{ 12, it.id, it.job, it.client, it.thread, hash(it.name), it.arrival, it.deadline orelse 1 });
    }
    pub fn requestEnded(self: *Echo, job: u32, request: u64) void {
        self.mix(&.{ 13, job, request });
    }
    pub fn pendingChanged(self: *Echo, job: u32, queue: u32, it: cugate.Backlog) void {
        self.mix(&.{ 14, job, queue });
        for ([_]cugate.Backlog{ it, cugate.pending.ofQueue(queue), cugate.pending.ofJob(job) }) |backlog| {
            self.mix(&.{ backlog.launches, backlog.time });
        }
    }
    pub fn gpusChanged(self: *Echo, job: u32) void {
        for (cugate.gpus.others(job)) |gpu| self.mix(&.{ 15, job, hash(gpu) });
    }

    pub fn launchStarted(self: *Echo, it: cugate.Launch) void {
        self.mix(&.{ it.id, it.job, it.queue, it.thread, @intFromEnum(it.kind), it.name_hash });
        self.mix(&.{ it.grid.x, it.grid.y, it.grid.z });
        self.mix(&.{ it.block.x, it.block.y, it.block.z, it.shared_memory, it.registers, it.bytes, it.estimate });
        self.mix(&.{hash(host.launchName())});
    }
    pub fn launch(self: *Echo, it: cugate.Launch) !cugate.Verdict {
        self.launches += 1;
        self.launchStarted(it);
        if (self.sum % 8 > 0) return .run;
        try self.held.put(cugate.allocator, it.queue, it.id);
        host.setTimer(it.queue, self.sum);
        return .hold;
    }
    pub fn timer(self: *Echo, queue: u32) void {
        host.release(self.held.get(queue).?);
    }

    pub fn save(self: *Echo) []const u8 {
        return std.mem.asBytes(&self.launches);
    }
    pub fn restore(self: *Echo, version: u32, saved: []const u8) void {
        self.launches = std.mem.bytesToValue(u64, saved);
        host.log("Zig takes over after {} launches, in {} bytes of version {}", .{ self.launches, saved.len, version });
    }
};

comptime {
    cugate.exportPolicy(Echo);
}
