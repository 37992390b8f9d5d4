//! Declares a library's functions once, and makes a method of each.

macro_rules! table {
    ($(#[$about:meta])* $table:ident; $($method:ident = $symbol:literal ($($argument:ident: $type:ty),*);)*) => {
        $(#[$about])*
        pub struct $table {
            #[allow(dead_code, reason = "it keeps the functions loaded")]
            library: libloading::os::unix::Library,
            $($method: Option<unsafe extern "C" fn($($type),*) -> Status>,)*
        }

        impl $table {
            fn new(library: libloading::os::unix::Library) -> Self {
                Self {
                    // SAFETY: each type is the symbol's signature in its header, and we keep the library.
                    $($method: unsafe { library.get($symbol) }.ok().map(|symbol| *symbol),)*
                    library,
                }
            }

            $(
                #[doc = concat!("Calls `", $symbol, "`.\n\n# Safety\nHandles must be live, and pointers valid, as CUDA requires.")]
                #[inline]
                pub unsafe fn $method(&self, $($argument: $type),*) -> Status {
                    // SAFETY: passed on to the caller.
                    self.$method.map_or(NOT_FOUND, |function| unsafe { function($($argument),*) })
                }
            )*
        }
    };
}
