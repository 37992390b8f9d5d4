//! The WIT's `sharing` interface. Its answers follow from the hooks that the instance has been given.

use std::collections::BTreeSet;

use cugate_core::{ClientId, Hook};
use wasmtime::Result;
use wasmtime::component::LinkerInstance;

use crate::host::{Context, Host, charge};

#[derive(Default)]
pub struct Clients {
    under_mps: BTreeSet<ClientId>,
    others: BTreeSet<ClientId>,
}

impl Clients {
    #[inline]
    pub fn follow(&mut self, hook: Hook) {
        match hook {
            Hook::ClientJoined(client) if client.mps => _ = self.under_mps.insert(client.id),
            Hook::ClientJoined(client) => _ = self.others.insert(client.id),
            Hook::ClientLeft(_, client) => _ = self.under_mps.remove(&client) || self.others.remove(&client),
            _ => {}
        }
    }
}

pub fn define(linker: &mut LinkerInstance<Host>) -> Result<()> {
    linker.func_wrap("under-mps", |mut context: Context, (): ()| {
        let Clients { under_mps, others } = &charge(&mut context, 0)?.clients;
        Ok((!under_mps.is_empty() && others.is_empty(),))
    })
}
