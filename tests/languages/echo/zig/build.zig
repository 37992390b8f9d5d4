const std = @import("std");
const cugate = @import("sdk/steps.zig");

pub fn build(b: *std.Build) void {
    _ = cugate.addPolicy(b, "policy.zig");
}
