//! `CUresult`.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error(pub i32);

pub type Result<T = ()> = std::result::Result<T, Error>;

pub fn ensure(condition: bool, error: Error) -> Result {
    if condition { Ok(()) } else { Err(error) }
}

macro_rules! errors {
    ($($code:literal $name:ident $text:literal)+) => {
        $(pub const $name: Error = Error($code);)+

        /// The name and the description of a result, each ending in a NUL.
        pub fn describe(code: i32) -> Option<(&'static str, &'static str)> {
            match Error(code) {
                Error(0) => Some(("CUDA_SUCCESS\0", "no error\0")),
                $($name => Some((concat!("CUDA_ERROR_", stringify!($name), "\0"), concat!($text, "\0"))),)+
                _ => None,
            }
        }
    };
}

errors! {
    1 INVALID_VALUE "invalid argument"
    2 OUT_OF_MEMORY "out of memory"
    3 NOT_INITIALIZED "initialization error"
    4 DEINITIALIZED "driver shutting down"
    100 NO_DEVICE "no CUDA-capable device is detected"
    101 INVALID_DEVICE "invalid device ordinal"
    200 INVALID_IMAGE "device kernel image is invalid"
    201 INVALID_CONTEXT "invalid device context"
    209 NO_BINARY_FOR_GPU "no kernel image is available for execution on the device"
    215 UNSUPPORTED_LIMIT "limit is not supported on this architecture"
    217 PEER_ACCESS_UNSUPPORTED "peer access is not supported between these two devices"
    218 INVALID_PTX "a PTX JIT compilation failed"
    301 FILE_NOT_FOUND "file not found"
    304 OPERATING_SYSTEM "OS call failed or operation not supported on this OS"
    400 INVALID_HANDLE "invalid resource handle"
    401 ILLEGAL_STATE "the operation cannot be performed in the present state"
    402 LOSSY_QUERY "the query would lose information"
    500 NOT_FOUND "named symbol not found"
    600 NOT_READY "device not ready"
    700 ILLEGAL_ADDRESS "an illegal memory access was encountered"
    701 LAUNCH_OUT_OF_RESOURCES "too many resources requested for launch"
    704 PEER_ACCESS_ALREADY_ENABLED "peer access is already enabled"
    705 PEER_ACCESS_NOT_ENABLED "peer access has not been enabled"
    709 CONTEXT_IS_DESTROYED "context is destroyed"
    712 HOST_MEMORY_ALREADY_REGISTERED "part or all of the requested memory range is already mapped"
    713 HOST_MEMORY_NOT_REGISTERED "pointer does not correspond to a registered memory region"
    719 LAUNCH_FAILED "unspecified launch failure"
    720 COOPERATIVE_LAUNCH_TOO_LARGE "too many blocks in cooperative launch"
    800 NOT_PERMITTED "operation not permitted"
    801 NOT_SUPPORTED "operation not supported"
    900 STREAM_CAPTURE_UNSUPPORTED "operation not permitted when stream is capturing"
    901 STREAM_CAPTURE_INVALIDATED "operation failed due to a previous error during capture"
    902 STREAM_CAPTURE_MERGE "operation would result in a merge of separate capture sequences"
    903 STREAM_CAPTURE_UNMATCHED "capture was not ended in the same stream as it began"
    904 STREAM_CAPTURE_UNJOINED "capturing stream has unjoined command"
    905 STREAM_CAPTURE_ISOLATION "dependency created on uncaptured command in another stream"
    906 STREAM_CAPTURE_IMPLICIT "operation would make the legacy stream depend on a capturing stream"
    907 CAPTURED_EVENT "operation not permitted on an event last recorded in a capturing stream"
    908 STREAM_CAPTURE_WRONG_THREAD "attempt to terminate a capture sequence from another thread"
    910 GRAPH_EXEC_UPDATE_FAILURE "the graph update was not performed"
    914 INVALID_RESOURCE_TYPE "a resource is of the wrong type for the operation"
    915 INVALID_RESOURCE_CONFIGURATION "the resources do not suffice for the operation"
    999 UNKNOWN "unknown error"
}
