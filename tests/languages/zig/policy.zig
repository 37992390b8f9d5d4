//! Prints its settings, and panics when a job joins. With `switch` off it moves jobs instead, and with `watch` on
//! it prints what it sees: each job's tenant and GPUs, the first requests, and the first changes of pending work.

const std = @import("std");
const cugate = @import("cugate");
const log = cugate.host.log;

noinline fn explode() void {
    @panic("on purpose");
}

const Faulty = struct {
    pub const description: cugate.Description = .{ .name = "faulty", .settings = &.{
        .{ .key = "duration", .fallback = " 1.5 MS" },
        .{ .key = "fraction", .fallback = "25 %" },
        .{ .key = "count", .fallback = "4" },
        .{ .key = "switch", .fallback = "On" },
        .{ .key = "watch", .fallback = "off" },
    } };

    values: struct { cugate.Nanos, f64, u64 },
    explodes: bool,
    watches: bool,
    is_out: bool = false,
    holder: cugate.JobId = 0,
    waiter: cugate.JobId = 0,
    free: u64 = 0,
    beginnings: u64 = 0,
    ends: u64 = 0,
    changes: u64 = 0,

    pub fn init(setup: cugate.Setup) !Faulty {
        if (cugate.parse.duration("2us") != 2000 or cugate.parse.fraction("50%") != 0.5) return error.Misread;
        if (cugate.parse.count("many") != null or cugate.parse.isOn("no") != false) return error.Misread;
        cugate.residency.manage();
        return .{
            .values = .{ setup.duration("duration"), setup.fraction("fraction"), setup.count("count") },
            .explodes = setup.isOn("switch"),
            .watches = setup.isOn("watch"),
        };
    }

    fn prints(self: *Faulty, so_far: *u64) bool {
        so_far.* += 1;
        return self.watches and so_far.* <= 3;
    }

    pub fn jobJoined(self: *Faulty, job: cugate.Job) void {
        if (self.watches) {
            log("job {} tenant [{s}] gpu [{s}]", .{ job.id, cugate.tenants.ofJob(job.id), cugate.gpus.current() });
        } else {
            const switches = .{ @intFromBool(self.explodes), @intFromBool(cugate.sharing.underMps()) };
            std.debug.print("read {} {} {} {} mps {}\n", self.values ++ switches);
        }
        if (self.explodes) explode();
    }

    pub fn cardChanged(self: *Faulty, free: u64) void {
        self.free = free;
    }

    pub fn residencyChanged(self: *Faulty, job: cugate.JobId, on_card: u64, off_card: u64, fixed: u64) void {
        if (on_card > off_card + fixed) self.holder = job;
    }

    pub fn roomWanted(self: *Faulty, job: cugate.JobId, bytes: u64) void {
        if (bytes == 0) return;
        self.waiter = job;
        if (job > 2) cugate.residency.refuse(job) else cugate.residency.evict(self.holder);
    }

    pub fn moveBegan(self: *Faulty, job: cugate.JobId, out: bool) void {
        self.is_out = out and job == self.holder;
    }

    pub fn moveEnded(self: *Faulty, job: cugate.JobId, done: bool, took: cugate.Nanos) void {
        log("moved {} {} {} free {}", .{ job, @intFromBool(done), took, self.free });
        if (self.is_out) cugate.residency.restore(self.waiter);
    }

    pub fn gpusChanged(self: *Faulty, job: cugate.JobId) !void {
        const others = try std.mem.join(cugate.allocator, " ", cugate.gpus.others(job));
        defer cugate.allocator.free(others);
        if (self.watches) log("job {} others [{s}]", .{ job, others });
    }

    pub fn requestBegan(self: *Faulty, it: cugate.Request) !void {
        var digits: [20]u8 = undefined;
        const due = if (it.deadline) |time| try std.fmt.bufPrint(&digits, "{}", .{time}) else "never";
        const fields = .{ it.id, it.job, it.client, it.thread, it.name, it.arrival, due };
        if (self.prints(&self.beginnings)) log("began {} job {} client {} thread {} [{s}] arrival {} due {s}", fields);
    }

    pub fn requestEnded(self: *Faulty, job: cugate.JobId, request: cugate.RequestId) void {
        if (self.prints(&self.ends)) log("ended {} job {}", .{ request, job });
    }

    pub fn pendingChanged(self: *Faulty, job: cugate.JobId, queue: cugate.QueueId, it: cugate.Backlog) void {
        const of_queue, const of_job = .{ cugate.pending.ofQueue(queue), cugate.pending.ofJob(job) };
        const told = .{ it.launches, it.time };
        const fields = told ++ .{ queue, of_queue.launches, of_queue.time, job, of_job.launches, of_job.time };
        if (self.prints(&self.changes)) log("pending {} {} queue {} has {} {} job {} has {} {}", fields);
    }
};

comptime {
    cugate.exportPolicy(Faulty);
}
