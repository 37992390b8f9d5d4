//! The steps of a project's build.zig.

const std = @import("std");

const common = .{ "host.c", "parse.c", "settings.c" };
const real_host = .{ "exports.c", "bindings/cugate.c" };
const fake_host = .{ "testing/imports.c", "testing/jobs.c", "testing/requests.c", "testing/work.c" };

/// The default step makes the module that `cugate policy build` wraps.
pub fn addPolicy(b: *std.Build, source: []const u8) *std.Build.Step.Compile {
    const target = b.resolveTargetQuery(.{ .cpu_arch = .wasm32, .os_tag = .wasi });
    const module = onSdk(b, source, target, .ReleaseSafe, &(common ++ real_host));
    module.addObjectFile(b.path("sdk/bindings/cugate_component_type.o"));
    const policy = b.addExecutable(.{ .name = "policy", .root_module = module });
    policy.wasi_exec_model = .reactor;
    b.installArtifact(policy);
    return policy;
}

/// `zig build test` runs the source's tests natively, on the fake host.
pub fn addTests(b: *std.Build, source: []const u8) *std.Build.Step.Compile {
    const tests = b.addTest(.{ .root_module = onSdk(b, source, b.graph.host, .Debug, &(common ++ fake_host)) });
    b.step("test", "Run the unit tests on the fake host").dependOn(&b.addRunArtifact(tests).step);
    return tests;
}

fn onSdk(
    b: *std.Build,
    source: []const u8,
    target: std.Build.ResolvedTarget,
    optimize: std.builtin.OptimizeMode,
    c_files: []const []const u8,
) *std.Build.Module {
    const sdk = b.createModule(.{ .root_source_file = b.path("sdk/cugate.zig"), .link_libc = true });
    sdk.addIncludePath(b.path("sdk"));
    sdk.addCSourceFiles(.{ .root = b.path("sdk"), .files = c_files });
    return b.createModule(.{
        .root_source_file = b.path(source),
        .target = target,
        .optimize = optimize,
        .imports = &.{.{ .name = "cugate", .module = sdk }},
    });
}
