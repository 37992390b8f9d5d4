//! The WIT's `residency` interface.

use cugate_core::{Action, JobId};
use wasmtime::Result;
use wasmtime::component::LinkerInstance;

use crate::host::{Context, Host};
use crate::imports::action;

pub fn define(linker: &mut LinkerInstance<Host>) -> Result<()> {
    linker.func_wrap("manage", |mut context: Context, (): ()| action(&mut context, Action::Manage))?;
    linker.func_wrap("evict", |mut context: Context, (job,): (JobId,)| action(&mut context, Action::Evict(job)))?;
    linker.func_wrap("restore", |mut context: Context, (job,): (JobId,)| action(&mut context, Action::Restore(job)))?;
    linker.func_wrap("refuse", |mut context: Context, (job,): (JobId,)| action(&mut context, Action::Refuse(job)))
}
