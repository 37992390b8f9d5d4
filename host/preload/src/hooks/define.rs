//! The macro that turns a table of signatures into exported hooks.

/// Exports a hook under each name of each row, and lists them in `TABLE`.
///
/// A row's logic sees its arguments, whatever the prelude declares, and these three:
/// - `call()` forwards with the application's arguments;
/// - `call_with(..)` forwards with others in their place;
/// - `name` is the name of the function.
///
/// Only the first of the calls reaches the library, and later ones repeat its result, unless that was a lack of memory.
macro_rules! hooks {
    (
        $library:ident, |$call:ident, $call_with:ident, $name:ident| $prelude:tt
        $($($function:ident)|+ : $arguments:tt => $logic:expr;)*
    ) => {
        $($(hook!($library, $function $arguments, $call, $call_with, $name, $prelude, $logic);)+)*

        pub static TABLE: $crate::hooks::symbol::Table =
            $crate::hooks::symbol::Table { library: &$library, symbols: &[$($(&$function::SYMBOL,)+)*] };
    };
}

macro_rules! hook {
    (
        $library:ident, $function:ident ($($argument:ident: $type:ty),*),
        $call:ident, $call_with:ident, $name:ident, { $($prelude:tt)* }, $logic:expr
    ) => {
        #[allow(non_snake_case, unused_variables, unused_unsafe, clippy::too_many_arguments)]
        mod $function {
            use std::ffi::{CStr, c_int};

            use $crate::hooks::symbol::{Forwarding, Symbol};
            use $crate::process::guard::Inside;

            use super::*;

            const NAME: &CStr = match CStr::from_bytes_with_nul(concat!(stringify!($function), "\0").as_bytes()) {
                Ok(name) => name,
                Err(_) => unreachable!(),
            };
            pub static SYMBOL: Symbol = Symbol::new(&$library, NAME, $function as *const ());

            #[unsafe(no_mangle)]
            pub unsafe extern "C" fn $function($($argument: $type),*) -> c_int {
                let inside = Inside::enter();
                // Coming back in, from another interposer or a profiler's callback, must not loop.
                let target = if inside.is_some() { SYMBOL.next() } else { SYMBOL.in_library() };
                let Some(target) = target else { return $library.absent };
                // SAFETY: the target has this symbol's name, and so its signature.
                let target = unsafe { std::mem::transmute::<usize, unsafe extern "C" fn($($type),*) -> c_int>(target) };
                let forwarding = Forwarding::default();
                // SAFETY: these are the application's own arguments, or ones that the logic answers for.
                let $call_with = |$($argument: $type),*| forwarding.once(|| unsafe { target($($argument),*) });
                let $call: &dyn Fn() -> c_int = &|| $call_with($($argument),*);
                if inside.is_none() {
                    return $call();
                }
                let $name = stringify!($function);
                $($prelude)*
                // SAFETY: the logic reads only what the library would, and outputs only after success.
                forwarding.end($library.shield(|| unsafe { $logic }).unwrap_or_else($call))
            }
        }
    };
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;

    use libloading::Library as Loaded;

    use super::super::symbol::Library;
    use crate::process::guard;

    /// The hooks are called through pointers, or the compiler would work out these well-known functions itself.
    type Of<T> = unsafe extern "C" fn(T) -> i32;

    static MATHS: Library = Library::new("libm.so.6", "ilog", -1);
    static MISSING: Library = Library::new("libnowhere.so", "nowhere", 77);

    hooks! { MATHS, |call, call_with, name| {}
        ilogb: (x: f64) => call_with(x * 8.0) + call();
        ilogbf: (x: f32) => if x > 100.0 { call_with(1.0); panic!("on purpose") } else { panic!("on purpose") };
    }

    mod missing {
        use super::MISSING;

        hooks! { MISSING, |call, call_with, name| {}
            nowhere_init: () => call();
        }
    }

    #[test]
    fn a_hook_of_any_library_can_replace_an_argument_and_forwards_once() {
        let _turn = guard::exclusively();
        // SAFETY: the maths library has no initialiser to speak of, and each function takes any number.
        unsafe {
            let _maths = Loaded::new("libm.so.6").unwrap();
            assert_eq!(black_box(ilogb::ilogb as Of<f64>)(4.0), 5 + 5);
            assert_eq!(TABLE.find(c"ilogb").unwrap().hook, ilogb::ilogb as *const ());
            assert!(TABLE.find(c"ilogbl").is_none());
            let function = missing::TABLE.find(c"nowhere_init").unwrap().hook;
            assert_eq!(std::mem::transmute::<*const (), extern "C" fn() -> i32>(function)(), 77);
        }
    }

    #[test]
    fn a_panic_before_or_after_the_call_gives_the_librarys_result_once() {
        for (x, result) in [(16.0, 4), (256.0, 0)] {
            let _turn = guard::exclusively();
            // SAFETY: as above.
            unsafe {
                let _maths = Loaded::new("libm.so.6").unwrap();
                assert_eq!(black_box(ilogbf::ilogbf as Of<f32>)(x), result);
                assert_eq!(black_box(ilogb::ilogb as Of<f64>)(4.0), 2, "later hooks only forward");
            }
        }
    }
}
