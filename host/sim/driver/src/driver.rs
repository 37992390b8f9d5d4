//! The state of the driver in one process, and the life of a context.

use std::ffi::CString;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use cugate_sim_gpu::{ContextId, Nanos, Spec, StreamId};
use rustc_hash::FxHashMap;

use crate::allocations::{Allocations, Physical};
use crate::capture::Capture;
use crate::engine::{Callback, Gpu, Point};
use crate::entry::Call;
use crate::error::*;
use crate::executable::Executable;
use crate::graph::{Graph, Node, UserObject};
use crate::green::Green;
use crate::log::Log;
use crate::pools::Pool;
use crate::streams::Stream;
use crate::table::{Handle, Table};
use crate::threads;
use crate::usage::FIRST_STACK;

pub const SPEC: Spec = Spec::H100;

pub struct Context {
    pub gpu: usize,
    pub id: u64,
    pub model: ContextId,
    pub flags: u32,
    /// A primary context keeps its handle while it is released or reset.
    pub active: bool,
    /// Once set, every call in the context returns it.
    pub failure: Option<Error>,
    /// Its streams in the model, including destroyed ones that still have work.
    pub lanes: Vec<StreamId>,
    /// By green context and thread. A legacy stream is under thread 0.
    pub default_streams: FxHashMap<(Option<Handle>, u64), Handle>,
    pub limits: [usize; 7],
    pub peers: Vec<Handle>,
    /// The memory of its arrays, code and larger stacks.
    pub charged: u64,
}

pub struct Array {
    pub context: Handle,
    pub bytes: u64,
}

/// A module, or a library if `context` is `None`.
pub struct Module {
    pub context: Option<Handle>,
    /// The library that this module is one context's copy of.
    pub library: Option<Handle>,
    pub globals: FxHashMap<CString, usize>,
}

/// A function, or a library's kernel if `context` is `None`.
pub struct Function {
    pub module: Handle,
    pub context: Option<Handle>,
    pub c_name: CString,
    pub name: Arc<str>,
    /// By `CUfunction_attribute`.
    pub attributes: [i32; 16],
}

#[derive(Clone)]
pub enum Recording {
    Never,
    /// `serial` tells this recording from earlier ones that are still in a stream.
    Queued {
        point: Point,
        serial: u64,
        time: Nanos,
    },
    Captured {
        capture: u64,
        nodes: Vec<Handle>,
    },
}

pub struct Event {
    pub context: Handle,
    pub timed: bool,
    pub recording: Recording,
}

pub struct Driver {
    /// The visible GPUs, by ordinal.
    pub gpus: Vec<Gpu>,
    pub contexts: Table<Context, 0>,
    pub streams: Table<Stream, 1>,
    pub events: Table<Event, 2>,
    pub modules: Table<Module, 3>,
    pub functions: Table<Function, 4>,
    pub graphs: Table<Graph, 5>,
    pub nodes: Table<Node, 6>,
    pub executables: Table<Executable, 7>,
    pub pools: Table<Pool, 8>,
    pub physicals: Table<Physical, 9>,
    pub greens: Table<Green, 10>,
    /// The green context of each converted context handle.
    pub conversions: Table<Handle, 11>,
    /// The GPU of each resource descriptor.
    pub descriptors: Table<usize, 12>,
    /// Those that no graph has yet.
    pub user_objects: Table<UserObject, 13>,
    pub arrays: Table<Array, 14>,
    /// The default pools that are on no one GPU.
    pub other_pools: Vec<Handle>,
    pub allocations: Allocations,
    pub captures: Vec<Capture>,
    /// The points that blocked application threads are waiting for.
    pub awaited: Vec<Point>,
    /// The channel to the thread that runs host functions, which starts on first use.
    pub callbacks: Option<Sender<Callback>>,
    pub log: Option<Log>,
    /// The nodes of all executables that there have been.
    pub instantiated: usize,
    serial: u64,
}

impl Driver {
    pub fn new(gpus: Vec<Gpu>) -> Self {
        Self {
            gpus,
            contexts: Table::new(INVALID_CONTEXT),
            streams: Table::new(INVALID_HANDLE),
            events: Table::new(INVALID_HANDLE),
            modules: Table::new(INVALID_HANDLE),
            functions: Table::new(INVALID_HANDLE),
            graphs: Table::new(INVALID_VALUE),
            user_objects: Table::new(INVALID_VALUE),
            nodes: Table::new(INVALID_VALUE),
            executables: Table::new(INVALID_VALUE),
            pools: Table::new(INVALID_VALUE),
            physicals: Table::new(INVALID_VALUE),
            greens: Table::new(INVALID_CONTEXT),
            conversions: Table::new(INVALID_CONTEXT),
            descriptors: Table::new(INVALID_VALUE),
            arrays: Table::new(INVALID_HANDLE),
            other_pools: Vec::new(),
            allocations: Allocations::default(),
            captures: Vec::new(),
            awaited: Vec::new(),
            callbacks: None,
            instantiated: 0,
            log: Log::from_environment(),
            serial: 0,
        }
    }

    /// A new number, unique in this process.
    pub fn serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub fn ordinal(&self, device: i32) -> Result<usize> {
        usize::try_from(device).ok().filter(|&gpu| gpu < self.gpus.len()).ok_or(INVALID_DEVICE)
    }

    /// Null stands for the thread's current context, and a converted green context for its primary.
    pub fn context_or_current(&self, handle: Handle) -> Result<Handle> {
        let handle = if handle == 0 { threads::current_context().ok_or(INVALID_CONTEXT)? } else { handle };
        let handle = self.underlying(handle);
        ensure(self.contexts.get(handle).is_ok_and(|context| context.active), CONTEXT_IS_DESTROYED)?;
        Ok(handle)
    }

    /// The context, if it can take calls.
    pub fn usable(&self, handle: Handle) -> Result<&Context> {
        let context = self.contexts.get(self.context_or_current(handle)?)?;
        context.failure.map_or(Ok(context), Err)
    }

    /// The thread's current context, if it can take calls.
    pub fn current(&self) -> Result<Handle> {
        self.usable(0)?;
        self.context_or_current(0)
    }

    pub fn create_context(&mut self, gpu: usize, flags: u32) -> Result<Handle> {
        self.fresh_context(gpu, flags).map(|context| self.contexts.insert(context))
    }

    fn fresh_context(&mut self, gpu: usize, flags: u32) -> Result<Context> {
        self.gpus[gpu].usage.open_context()?;
        Ok(Context {
            gpu,
            id: self.serial(),
            model: self.gpus[gpu].model.add_context(),
            flags,
            active: true,
            failure: None,
            lanes: Vec::new(),
            default_streams: FxHashMap::default(),
            limits: [FIRST_STACK, 1 << 20, 8 << 20, 2, 2048, 64, 0],
            peers: Vec::new(),
            charged: 0,
        })
    }

    /// Reactivates a primary context that was released or reset. It keeps its handle.
    fn revive_context(&mut self, handle: Handle) -> Result {
        let &Context { gpu, flags, active, .. } = self.contexts.get(handle)?;
        if !active {
            *self.contexts.get_mut(handle)? = self.fresh_context(gpu, flags)?;
        }
        Ok(())
    }

    pub fn retain_primary(&mut self, gpu: usize) -> Result<Handle> {
        let flags = self.gpus[gpu].primary_flags;
        let context = self.gpus[gpu].primary.map_or_else(|| self.create_context(gpu, flags), Ok)?;
        self.revive_context(context)?;
        self.gpus[gpu].primary = Some(context);
        self.gpus[gpu].primary_references += 1;
        Ok(context)
    }

    /// The end of each stream of a context. Those of a primary include its green contexts' streams.
    pub fn tails(&self, handle: Handle) -> Result<Vec<Point>> {
        let (context, green) = (self.contexts.get(self.underlying(handle))?, self.green_of(handle));
        let own = |lane: &&StreamId| green.is_none() || self.gpus[context.gpu].lanes[lane.index()].green == green;
        Ok(context.lanes.iter().filter(own).map(|&lane| self.tail(context.gpu, lane)).collect())
    }
}

impl Call {
    /// Waits for all that has been submitted in the context.
    pub fn drain(&mut self, handle: Handle) -> Result {
        self.tails(handle)?.into_iter().for_each(|tail| self.wait(tail));
        self.observe_frees();
        self.usable(handle).map(drop)
    }

    pub fn release_primary(&mut self, gpu: usize) -> Result {
        let gpu = &mut self.gpus[gpu];
        gpu.primary_references = gpu.primary_references.checked_sub(1).ok_or(INVALID_CONTEXT)?;
        gpu.primary.filter(|_| gpu.primary_references == 0).map_or(Ok(()), |context| self.clear_context(context))
    }

    /// Waits for the context's work, then destroys all that belongs to it.
    pub fn clear_context(&mut self, handle: Handle) -> Result {
        // A context that has failed is cleared like any other.
        _ = self.drain(handle);
        let context = self.contexts.get_mut(handle)?;
        if !std::mem::take(&mut context.active) {
            return Ok(());
        }
        let (gpu, model, lanes) = (context.gpu, context.model, std::mem::take(&mut context.lanes));
        lanes.into_iter().for_each(|lane| self.gpus[gpu].remove_lane(lane));
        self.gpus[gpu].model.remove_context(model);
        self.catch_up(gpu);
        self.captures.retain(|capture| capture.context != handle);
        self.streams.remove_if(|stream| stream.context == handle);
        self.events.remove_if(|event| event.context == handle);
        self.modules.remove_if(|module| module.context == Some(handle));
        self.functions.remove_if(|function| function.context == Some(handle));
        self.arrays.remove_if(|array| array.context == handle);
        self.free_all_of(handle);
        self.gpus[gpu].usage.close_context();
        let charged = self.contexts.get(handle)?.charged;
        self.refund_context(handle, charged)
    }
}
