//! The driver, and the calling thread's context in it.

use std::sync::OnceLock;

use cugate_cuda::{Driver, Handle, SUCCESS};

/// The driver, once the application has loaded it. Call from inside our code.
pub fn loaded() -> Option<&'static Driver> {
    static DRIVER: OnceLock<Driver> = OnceLock::new();
    if DRIVER.get().is_none() {
        // Not `get_or_init`: nobody may wait for a thread that is waiting for the dynamic loader.
        let _ = DRIVER.set(Driver::if_loaded()?);
    }
    DRIVER.get()
}

/// The calling thread's context, or zero.
#[inline]
pub fn current_context(driver: &Driver) -> Handle {
    let mut context = 0;
    // SAFETY: it only fills the handle, and is legal before `cuInit`.
    if unsafe { driver.current_context(&mut context) } == SUCCESS { context } else { 0 }
}

/// Runs calls with a context current, and puts the thread's own back.
pub fn within<T>(driver: &Driver, context: Handle, calls: impl FnOnce() -> T) -> Option<T> {
    let foreign = current_context(driver) != context;
    // SAFETY: callers know the context to be live.
    if foreign && unsafe { driver.push_context(context) } != SUCCESS {
        return None;
    }
    let result = calls();
    if foreign {
        // SAFETY: undoes the push.
        unsafe { driver.pop_context(&mut 0) };
    }
    Some(result)
}

/// The handle under which a green context is made current.
pub fn context_of_green(driver: &Driver, green: Handle) -> Option<Handle> {
    let mut context = 0;
    // SAFETY: the application is using the green context.
    (unsafe { driver.context_from_green(&mut context, green) } == SUCCESS).then_some(context)
}

pub struct Stream {
    pub context: Handle,
    /// The same, or for a green context the primary one.
    pub owner: Handle,
    pub priority: i32,
}

/// For a stream that the application has created, and is using.
pub fn describe_stream(driver: &Driver, stream: Handle) -> Option<Stream> {
    let (mut context, mut green, mut priority) = (0, 0, 0);
    // SAFETY: the stream is live. Drivers without the first call have no streams in green contexts.
    let known = unsafe {
        (driver.stream_contexts(stream, &mut context, &mut green) == SUCCESS
            || driver.stream_context(stream, &mut context) == SUCCESS)
            && driver.stream_priority(stream, &mut priority) == SUCCESS
    };
    known.then_some(())?;
    Some(Stream {
        context: if green == 0 { context } else { context_of_green(driver, green)? },
        owner: context,
        priority,
    })
}
