//! Turns the component's exports into calls on one instance of a [`Policy`].

use std::any::Any;
use std::cell::RefCell;
use std::marker::PhantomData;

use crate::bindings::cugate::scheduler::types::Description;
use crate::*;

thread_local! {
    static INSTANCE: RefCell<Option<Box<dyn Any>>> = const { RefCell::new(None) };
}

pub struct Exports<P>(PhantomData<P>);

impl<P: Policy> Exports<P> {
    pub(crate) fn description() -> Description {
        Description {
            name: P::NAME.into(),
            about: P::ABOUT.into(),
            settings: settings::declared::<P>().map(Setting::declare).collect(),
            state_version: P::STATE_VERSION,
        }
    }

    pub(crate) fn create(setup: &Setup) -> Result<(), String> {
        // A trap alone would not say why.
        std::panic::set_hook(Box::new(|panic| log!("{panic}")));
        INSTANCE.set(Some(Box::new(P::new(setup)?)));
        Ok(())
    }

    pub(crate) fn with<R>(hook: impl FnOnce(&mut P) -> R) -> R {
        host::NOW.set(None);
        INSTANCE.with_borrow_mut(|instance| {
            hook(instance.as_mut().and_then(|policy| policy.downcast_mut()).expect("the host configures first"))
        })
    }
}

/// Declares [`Policy`] with the methods of each `interface` block, and exports each method under its own name from
/// that WIT interface. Where a method borrows a value, its export owns it.
macro_rules! trait_and_exports {
    (
        $(#[$attribute:meta])*
        pub trait Policy { $($item:tt)* }
        $(interface $interface:ident {$(
            $(#[$doc:meta])*
            fn $hook:ident(&mut self $(, $name:ident: $(&$borrowed:tt)? $($plain:path)?)*) $(-> $result:ty)?
            $default:block
        )*})*
    ) => {
        $(#[$attribute])*
        #[allow(unused_variables)]
        pub trait Policy: Sized + 'static {
            $($item)*
            $($(
                $(#[$doc])*
                fn $hook(&mut self $(, $name: $(&$borrowed)? $($plain)?)*) $(-> $result)? $default
            )*)*
        }

        $(impl<P: Policy> bindings::exports::cugate::scheduler::$interface::Guest for Exports<P> {
            trait_and_exports!(@without_instance $interface);
            $(fn $hook($($name: $(<$borrowed as ToOwned>::Owned)? $($plain)?),*) $(-> $result)? {
                Self::with(|policy| policy.$hook($(trait_and_exports!(@argument $name $($borrowed)?)),*))
            })*
        })*
    };
    (@argument $name:ident) => { $name };
    (@argument $name:ident $borrowed:tt) => { &$name };
    (@without_instance hooks) => {
        fn describe() -> bindings::cugate::scheduler::types::Description {
            Self::description()
        }

        fn configure(setup: Setup) -> Result<(), String> {
            Self::create(&setup)
        }
    };
    (@without_instance $interface:ident) => {};
}
pub(crate) use trait_and_exports;
