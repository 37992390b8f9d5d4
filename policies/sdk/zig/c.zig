//! The C SDK, on which this one stands.

pub const c = @cImport({
    @cInclude("cugate_sdk.h");
    if (@import("builtin").is_test) @cInclude("testing/fake_host.h");
});

/// The C SDK puts a zero after every string from the host.
pub fn text(string: c.cugate_string_t) [:0]const u8 {
    return if (string.len == 0) "" else string.ptr[0..string.len :0];
}

/// The host only reads it.
pub fn lend(bytes: []const u8) c.cugate_string_t {
    return .{ .ptr = @constCast(bytes.ptr), .len = bytes.len };
}
