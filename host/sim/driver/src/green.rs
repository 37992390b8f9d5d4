//! Green contexts: groups of streams within a primary context, which owns their memory, events and code.

use crate::driver::Driver;
use crate::entry::Call;
use crate::error::*;
use crate::table::Handle;
use crate::threads;

pub struct Green {
    pub primary: Handle,
    /// The context handle that `cuCtxFromGreenCtx` gives for it.
    pub converted: Handle,
}

impl Driver {
    /// Retains the GPU's primary context until the green one is destroyed.
    pub fn create_green(&mut self, gpu: usize) -> Result<Handle> {
        let primary = self.retain_primary(gpu)?;
        let green = self.greens.insert(Green { primary, converted: 0 });
        self.greens.get_mut(green)?.converted = self.conversions.insert(green);
        Ok(green)
    }

    /// The green context that a context handle was converted from. Null stands for the current context.
    pub fn green_of(&self, context: Handle) -> Option<Handle> {
        let context = if context == 0 { threads::current_context()? } else { context };
        self.conversions.get(context).ok().copied()
    }

    /// The primary context behind a converted handle. Any other handle is returned as it is.
    pub fn underlying(&self, context: Handle) -> Handle {
        let green = self.conversions.get(context).and_then(|&green| self.greens.get(green));
        green.map_or(context, |green| green.primary)
    }
}

impl Call {
    /// Waits for its work. The streams that the application made in it keep their handles, and fail every call.
    pub fn destroy_green(&mut self, handle: Handle) -> Result {
        // A green context is destroyed even if its primary has failed or been reset.
        _ = self.drain(self.greens.get(handle)?.converted);
        let Green { primary, converted } = self.greens.remove(handle)?;
        self.conversions.remove(converted)?;
        let d = &mut **self;
        for stream in d.streams.values_mut().filter(|stream| stream.green == Some(handle) && !stream.detached) {
            stream.detached = true;
            d.gpus[stream.gpu].lanes[stream.lane.index()].orphan = true;
        }
        d.captures.retain(|capture| d.streams.get(capture.origin).is_ok_and(|origin| !origin.detached));
        let context = d.contexts.get_mut(primary)?;
        let gpu = context.gpu;
        for (_, stream) in context.default_streams.extract_if(|&(green, _), _| green == Some(handle)) {
            d.streams.remove(stream)?;
        }
        self.release_primary(gpu)
    }
}
