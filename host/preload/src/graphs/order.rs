//! Keeps launches in order across streams, whichever executable stands for the application's. The driver does so only
//! for one executable.

use cugate_cuda::{Driver, EVENT_UNTIMED, Handle};

use super::objects::{Object, done};

#[derive(Default, PartialEq)]
enum Last {
    #[default]
    Nothing,
    Original,
    Twin,
}

#[derive(Default)]
pub struct Order {
    last: Last,
    /// Recorded after each launch of a twin.
    twin_done: Option<Object>,
}

impl Order {
    /// Gets ready for twins in the current context.
    pub fn prepare(&mut self, driver: &'static Driver) -> Option<()> {
        self.twin_done = Some(self.twin_done.take().or_else(|| Object::event(driver, EVENT_UNTIMED))?);
        Some(())
    }

    /// Puts the stream behind the last launch, if that was a twin's.
    pub fn follow_twin(&self, driver: &Driver, stream: Handle) -> Option<()> {
        let Some(event) = self.twin_done.as_ref().filter(|_| self.last == Last::Twin) else { return Some(()) };
        // SAFETY: the event is ours, and the application is using the stream.
        done(unsafe { driver.stream_wait_event(stream, event.handle, 0) })
    }

    /// Puts the stream behind the last launch. An upload waits for the launches of its executable, so those of an open
    /// job need no event.
    pub fn follow_any(&self, driver: &Driver, original: Handle, stream: Handle) -> Option<()> {
        match self.last {
            // SAFETY: the application is using both.
            Last::Original => done(unsafe { driver.graph_upload(original, stream) }),
            _ => self.follow_twin(driver, stream),
        }
    }

    pub fn launched_original(&mut self) {
        self.last = Last::Original;
    }

    pub fn launched_twin(&mut self, driver: &Driver, stream: Handle) {
        self.last = Last::Twin;
        // SAFETY: the event is ours, and of the context of the stream, which has just taken a launch.
        self.twin_done.iter().for_each(|event| _ = unsafe { driver.event_record(event.handle, stream) });
    }
}
