//! Defines the hooks of the C SDK as calls of the policy's methods.
//!
//! Each hook is a public method that takes `self: *Policy` and the arguments of its `call` below. One that is left out
//! does nothing. Any may return an error: from `init` it rejects the settings, and from the others it is a fault.

const std = @import("std");
const c = @import("c.zig").c;
const text = @import("c.zig").text;
const records = @import("records.zig");

/// Makes the struct the policy of the component. Call it in a `comptime` block.
pub fn exportPolicy(Policy: type) void {
    const hooks = Hooks(Policy);
    @setEvalBranchQuota(100_000);
    for (@typeInfo(hooks).@"struct".decls) |hook| {
        if (std.mem.eql(u8, hook.name, "policy")) continue;
        @export(&@field(hooks, hook.name), .{ .name = "policy_" ++ snakeCase(hook.name) });
    }
    for (@typeInfo(Policy).@"struct".decls) |own| {
        const is_function = @typeInfo(@TypeOf(@field(Policy, own.name))) == .@"fn";
        if (is_function and !@hasDecl(hooks, own.name) and !std.mem.eql(u8, own.name, "init"))
            @compileError("`" ++ own.name ++ "` is no hook; correct its name, or remove its `pub`");
    }
}

fn snakeCase(name: []const u8) []const u8 {
    var snake: []const u8 = "";
    for (name) |it| snake = snake ++ (if (std.ascii.isUpper(it)) "_" else "") ++ .{std.ascii.toLower(it)};
    return snake;
}

fn describe(own: records.Description) c.policy_description_t {
    var all: c.policy_description_t = .{ .name = own.name, .about = own.about, .state_version = own.state_version };
    if (own.settings.len > all.settings.len) @compileError("too many settings; declare at most 32");
    for (own.settings, all.settings[0..own.settings.len]) |it, *setting| {
        setting.* = .{ .key = it.key, .fallback = it.fallback, .about = it.about };
    }
    return all;
}

/// The fields of a C record that a Zig one has by the same names.
fn convert(Record: type, raw: anytype) Record {
    var record: Record = undefined;
    inline for (@typeInfo(Record).@"struct".fields) |field| {
        @field(record, field.name) = if (comptime std.mem.eql(u8, field.name, "raw")) raw else value: {
            const value = @field(raw, field.name);
            break :value switch (@typeInfo(field.type)) {
                .pointer => text(value),
                .optional => if (value.is_some) value.val else null,
                .@"enum" => @enumFromInt(value),
                .@"struct" => convert(field.type, value),
                else => value,
            };
        };
    }
    return record;
}

pub fn Hooks(Policy: type) type {
    return struct {
        pub var policy: Policy = undefined;

        fn ask(comptime name: []const u8, arguments: anytype, Answer: type, fallback: Answer) Answer {
            if (!@hasDecl(Policy, name)) return fallback;
            const answer: anyerror!Answer = @call(.auto, @field(Policy, name), .{&policy} ++ arguments);
            return answer catch |cause| std.debug.panic(name ++ " returned error.{s}", .{@errorName(cause)});
        }

        fn call(comptime name: []const u8, arguments: anytype) void {
            ask(name, arguments, void, {});
        }

        pub const description = describe(Policy.description);

        pub fn configure(raw: *const c.cugate_setup_t) callconv(.c) void {
            const setup = convert(records.Setup, raw);
            policy = @as(anyerror!Policy, Policy.init(setup)) catch |cause| return setup.reject(@errorName(cause));
        }
        pub fn jobJoined(job: *const c.cugate_job_t) callconv(.c) void {
            call("jobJoined", .{convert(records.Job, job)});
        }
        pub fn jobChanged(job: *const c.cugate_job_t) callconv(.c) void {
            call("jobChanged", .{convert(records.Job, job)});
        }
        pub fn jobLeft(job: u32) callconv(.c) void {
            call("jobLeft", .{job});
        }
        pub fn clientJoined(client: *const c.cugate_client_t) callconv(.c) void {
            call("clientJoined", .{convert(records.Client, client)});
        }
        pub fn clientLeft(job: u32, client: u32) callconv(.c) void {
            call("clientLeft", .{ job, client });
        }
        pub fn queueOpened(queue: *const records.Queue) callconv(.c) void {
            call("queueOpened", .{queue.*});
        }
        pub fn queueClosed(job: u32, queue: u32) callconv(.c) void {
            call("queueClosed", .{ job, queue });
        }
        pub fn jobBusy(job: u32) callconv(.c) void {
            call("jobBusy", .{job});
        }
        pub fn jobIdle(job: u32) callconv(.c) void {
            call("jobIdle", .{job});
        }
        pub fn queueBusy(job: u32, queue: u32) callconv(.c) void {
            call("queueBusy", .{ job, queue });
        }
        pub fn queueIdle(job: u32, queue: u32) callconv(.c) void {
            call("queueIdle", .{ job, queue });
        }
        pub fn queueWaits(job: u32, queue: u32, other: u32) callconv(.c) void {
            call("queueWaits", .{ job, queue, other });
        }
        pub fn synchronized(job: u32, client: u32, thread: u32) callconv(.c) void {
            call("synchronized", .{ job, client, thread });
        }
        pub fn launch(work: *const records.Launch) callconv(.c) records.Verdict {
            return ask("launch", .{work.*}, records.Verdict, .run);
        }
        pub fn launchStarted(work: *const records.Launch) callconv(.c) void {
            call("launchStarted", .{work.*});
        }
        pub fn completed(work: *const records.Work) callconv(.c) void {
            call("completed", .{work.*});
        }
        pub fn timer(token: u32) callconv(.c) void {
            call("timer", .{token});
        }
        pub fn hint(job: u32, key: [*:0]const u8, value: [*:0]const u8) callconv(.c) void {
            call("hint", .{ job, std.mem.span(key), std.mem.span(value) });
        }
        /// The bytes are copied after the method returns, so they cannot be on its stack.
        pub fn save(size: *usize) callconv(.c) [*]const u8 {
            const saved = ask("save", .{}, []const u8, "");
            size.* = saved.len;
            return saved.ptr;
        }
        pub fn restore(version: u32, saved: [*]const u8, size: usize) callconv(.c) void {
            call("restore", .{ version, saved[0..size] });
        }
        pub fn memoryChanged(job: u32, bytes: u64) callconv(.c) void {
            call("memoryChanged", .{ job, bytes });
        }
        pub fn allowAllocation(job: u32, bytes: u64) callconv(.c) bool {
            return ask("allowAllocation", .{ job, bytes }, bool, true);
        }
        pub fn cardChanged(free: u64) callconv(.c) void {
            call("cardChanged", .{free});
        }
        pub fn residencyChanged(job: u32, on_card: u64, off_card: u64, fixed: u64) callconv(.c) void {
            call("residencyChanged", .{ job, on_card, off_card, fixed });
        }
        pub fn roomWanted(job: u32, bytes: u64) callconv(.c) void {
            call("roomWanted", .{ job, bytes });
        }
        pub fn moveBegan(job: u32, out: bool) callconv(.c) void {
            call("moveBegan", .{ job, out });
        }
        pub fn moveEnded(job: u32, done: bool, took: u64) callconv(.c) void {
            call("moveEnded", .{ job, done, took });
        }
        pub fn requestBegan(request: *const c.cugate_request_t) callconv(.c) void {
            call("requestBegan", .{convert(records.Request, request)});
        }
        pub fn requestEnded(job: u32, request: u64) callconv(.c) void {
            call("requestEnded", .{ job, request });
        }
        pub fn pendingChanged(job: u32, queue: u32, backlog: *const records.Backlog) callconv(.c) void {
            call("pendingChanged", .{ job, queue, backlog.* });
        }
        pub fn gpusChanged(job: u32) callconv(.c) void {
            call("gpusChanged", .{job});
        }
    };
}
