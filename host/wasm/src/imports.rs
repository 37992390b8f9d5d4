//! The WIT's `host` interface: what a policy may ask for.

use cugate_core::{Action, JobId, LaunchId, Nanos, QueueId, text};
use wasmtime::Result;
use wasmtime::component::LinkerInstance;

use crate::bindings::{HostInterface, Mode};
use crate::host::{Context, Host, charge};

/// Names are clipped to this. It is over the scheduler's limit, so that a clipped name is still refused there.
const MAX_METRIC_NAME: usize = 136;

/// Implements the generated trait, and writes `define`, which links each of its functions. bindgen's own linking
/// hides the store from a function unless wasmtime has its async runtime, and we need the store to charge fuel.
macro_rules! link_each {
    (impl HostInterface for Context<'_> {
        $(fn $name:ident(&mut $context:ident $(, $argument:ident: $type:ty)*) -> Result<$result:tt> $body:block)*
    }) => {
        impl HostInterface for Context<'_> {
            $(fn $name(&mut $context $(, $argument: $type)*) -> Result<$result> $body)*
        }

        pub fn define(linker: &mut LinkerInstance<Host>) -> Result<()> {
            $(linker.func_wrap(
                &stringify!($name).replace('_', "-"),
                |mut context: Context, ($($argument,)*): ($($type,)*)| {
                    link_each!(@as_tuple $result context.$name($($argument),*))
                },
            )?;)*
            Ok(())
        }
    };
    (@as_tuple () $call:expr) => { $call };
    (@as_tuple $result:tt $call:expr) => { $call.map(|value| (value,)) };
}

link_each! {
    impl HostInterface for Context<'_> {
        fn now(&mut self) -> Result<Nanos> {
            Ok(charge(self, 0)?.now)
        }

        fn set_job_mode(&mut self, job: JobId, mode: Mode) -> Result<()> {
            action(self, Action::SetJobMode(job, mode.into()))
        }

        fn set_queue_mode(&mut self, queue: QueueId, mode: Option<Mode>) -> Result<()> {
            action(self, Action::SetQueueMode(queue, mode.map(Into::into)))
        }

        fn release(&mut self, launch: LaunchId) -> Result<()> {
            action(self, Action::Release(launch))
        }

        fn set_timer(&mut self, token: u32, delay: Nanos) -> Result<()> {
            self.data_mut().set_timer = true;
            action(self, Action::SetTimer { token, delay })
        }

        fn cancel_timer(&mut self, token: u32) -> Result<()> {
            action(self, Action::CancelTimer(token))
        }

        fn launch_name(&mut self) -> Result<String> {
            let bytes = self.data().launch_name().len();
            Ok(charge(self, bytes)?.launch_name().into())
        }

        fn log(&mut self, message: String) -> Result<()> {
            let host = charge(self, message.len())?;
            host.log.line(host.now, &message, &mut host.actions);
            Ok(())
        }

        fn set_metric(&mut self, name: String, value: f64) -> Result<()> {
            let metric = Action::SetMetric(text::clip(&name, MAX_METRIC_NAME).into(), value);
            charge(self, name.len())?.actions.push(metric);
            Ok(())
        }
    }
}

pub fn action(context: &mut Context, action: Action) -> Result<()> {
    charge(context, 0)?.actions.push(action);
    Ok(())
}
