//! The steps of a project's build.zig.

const std = @import("std");

/// The default step makes the module that `cugate policy build` wraps.
pub fn addPolicy(b: *std.Build, source: []const u8) *std.Build.Step.Compile {
    const target = b.resolveTargetQuery(.{ .cpu_arch = .wasm32, .os_tag = .wasi });
    const sdk = b.createModule(.{ .root_source_file = b.path("sdk/cugate.zig"), .link_libc = true });
    sdk.addIncludePath(b.path("sdk"));
    const files = .{ "exports.c", "host.c", "parse.c", "settings.c", "bindings/cugate.c" };
    sdk.addCSourceFiles(.{ .root = b.path("sdk"), .files = &files });
    sdk.addObjectFile(b.path("sdk/bindings/cugate_component_type.o"));
    const policy = b.addExecutable(.{ .name = "policy", .root_module = b.createModule(.{
        .root_source_file = b.path(source),
        .target = target,
        .optimize = .ReleaseSafe,
        .imports = &.{.{ .name = "cugate", .module = sdk }},
    }) });
    policy.wasi_exec_model = .reactor;
    b.installArtifact(policy);
    return policy;
}
