//! One executable of the application, with its blueprint and its twin.
//!
//! A twin that missed a change would compute with old pointers. So whatever cannot follow a change is dropped, and the
//! application's own executable runs in its place.

use std::sync::{Arc, Mutex};

use cugate_core::pacer::graph::GRAPH_GATE_SPACING;
use cugate_core::{Nanos, SECOND};
use cugate_cuda::graph::{INSTANTIATE_AND_UPLOAD, INSTANTIATE_FOR_DEVICE, node_type};
use cugate_cuda::{Handle, SUCCESS, Status};
use cugate_ipc::ledger::Counter;
use cugate_ipc::now;
use rustc_hash::{FxHashMap, FxHashSet};

use super::allowance::Allowance;
use super::blueprint::Blueprint;
use super::change::Change;
use super::order::Order;
use super::outline::{Outline, kind_of};
use super::thrift::{Outlay, Thrift};
use super::twin::{Built, Plan, Stops, Timers, Twin};
use crate::device::capture;
use crate::device::context::Context;
use crate::device::driver::within;
use crate::link::client::Link;
use crate::process::guard::lock;
use crate::process::threads;

/// A twin that has not been wanted for this long is not kept up to date.
const UNWANTED: Nanos = SECOND;

enum Gating {
    /// There is no twin yet.
    Undecided,
    Twin(Twin),
    /// The graph is too short for a gate. This is its surveyed length, or zero.
    Needless(Nanos),
}

enum Survey {
    Due,
    Running(Timers),
    Done(Vec<Nanos>),
}

pub struct Executable {
    handle: Handle,
    flags: u64,
    /// The one that was current when it was instantiated.
    context: Arc<Context>,
    link: &'static Link,
    pub thrift: &'static Mutex<Thrift>,
    /// The application goes on naming nodes by the graph that it instantiated. These are their indices.
    names: FxHashMap<Handle, usize>,
    /// By those names. Updates leave them disabled.
    disabled: FxHashSet<Handle>,
    /// A memset has been disabled. Driver 580 then holds back kernels beside it, and would hold back others in a twin.
    erratic: bool,
    blueprint: Option<Blueprint>,
    gating: Gating,
    survey: Survey,
    /// The earliest time for another survey, and the pause after that.
    next_survey: (Nanos, Nanos),
    order: Order,
    wanted_at: Nanos,
    outlay: Outlay,
    counted: bool,
}

impl Executable {
    pub fn new(
        handle: Handle,
        flags: u64,
        context: Arc<Context>,
        link: &'static Link,
        thrift: &'static Mutex<Thrift>,
    ) -> Self {
        Self {
            handle,
            flags: flags & !INSTANTIATE_AND_UPLOAD,
            context,
            link,
            thrift,
            names: FxHashMap::default(),
            disabled: FxHashSet::default(),
            erratic: false,
            blueprint: None,
            gating: Gating::Undecided,
            survey: Survey::Due,
            next_survey: (0, SECOND),
            order: Order::default(),
            wanted_at: 0,
            outlay: Outlay { since: now(), spent: 0 },
            counted: false,
        }
    }

    /// Copies the graph that it was made from. Gives false if it will never have a twin.
    pub fn adopt(&mut self, graph: Handle) -> bool {
        if self.flags & INSTANTIATE_FOR_DEVICE != 0 {
            self.count_ungated();
            return false;
        }
        self.spend(|own| {
            let driver = own.context.driver;
            let outline = Outline::read(driver, graph);
            if outline.as_ref().is_some_and(|outline| !outline.is_divisible()) {
                return false;
            }
            own.names = outline.iter().flat_map(|of| &of.places).map(|place| place.node).zip(0..).collect();
            own.blueprint = outline.and_then(|outline| Blueprint::new(driver, graph, &outline, true));
            if own.blueprint.is_none() {
                own.count_ungated();
            }
            own.blueprint.is_some()
        })
        .unwrap_or(true)
    }

    /// For work on whole graphs. The application's thread may have a small stack, or a capture may be under way.
    fn safely<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let driver = self.context.driver;
        threads::on_large_stack(|| capture::relaxed(driver, || work(self))).ok()
    }

    /// Does such work, unless too much has been wasted lately.
    fn spend<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let began = now();
        lock(self.thrift).allows(began).then_some(())?;
        let result = self.safely(work);
        self.outlay.spent += now() - began;
        result
    }

    pub fn write_off(&mut self) {
        lock(self.thrift).write_off(now(), &mut self.outlay);
    }

    pub fn count_ungated(&mut self) {
        if !std::mem::replace(&mut self.counted, true) {
            self.link.count_ungated_graph();
        }
    }

    /// It runs as it is, until an update gives us all of it again.
    pub fn abandon(&mut self) {
        (self.gating, self.blueprint) = (Gating::Undecided, None);
        self.write_off();
    }

    /// Whether a twin from this blueprint could have the same nodes disabled, to the same effect.
    fn can_disable_alike(&self, blueprint: &Blueprint) -> bool {
        let is_named = |node| self.names.get(node).is_some_and(|&index| blueprint.has(index));
        !self.erratic && self.disabled.iter().all(is_named)
    }

    /// The application has updated it from a whole graph. Nothing of the old one stays with us, since the application
    /// may go on to unload its code, or wait for the end of its user objects.
    pub fn updated(&mut self, graph: Handle) {
        let keeps = self.disabled.is_empty() && now() < self.wanted_at + UNWANTED;
        let (before, driver) = (std::mem::replace(&mut self.gating, Gating::Undecided), self.context.driver);
        self.blueprint = None;
        self.spend(|own| {
            let outline = Outline::read(driver, graph)?;
            let blueprint = Blueprint::new(driver, graph, &outline, !outline.has_branches);
            own.blueprint = blueprint.filter(|blueprint| own.can_disable_alike(blueprint));
            let (context, blueprint) = (&*own.context, own.blueprint.as_ref()?);
            own.gating = match before {
                Gating::Twin(twin) if keeps && !twin.is_survey() => {
                    Gating::Twin(within(driver, context.identity.handle, || twin.refresh(context, blueprint))??)
                }
                Gating::Needless(length) => Gating::Needless(length),
                _ => Gating::Undecided,
            };
            Some(())
        });
        self.write_off();
    }

    /// Some module or library is about to be unloaded. The application may count on a disabled node not to need it.
    pub fn unloading(&mut self) {
        if !self.disabled.is_empty() {
            self.abandon();
        }
    }

    /// The application has changed one node.
    pub fn changed(&mut self, node: Handle, change: Change) {
        if change.child().is_none() {
            self.follow(node, change);
        } else if self.safely(|own| own.follow(node, change)).is_none() {
            self.abandon();
        }
    }

    fn follow(&mut self, node: Handle, change: Change) {
        match change {
            Change::Enabled(true) => _ = self.disabled.remove(&node),
            Change::Enabled(false) => {
                self.erratic |= kind_of(self.context.driver, node) == Some(node_type::MEMSET);
                self.disabled.insert(node);
            }
            _ => {}
        }
        if self.erratic {
            return self.abandon();
        }
        let index = self.names.get(&node).copied();
        let followed =
            index.zip(self.blueprint.as_mut()).and_then(|(index, blueprint)| blueprint.change(index, change));
        let intact = |blueprint: &&Blueprint| change.child().is_none() || self.can_disable_alike(blueprint);
        let (Some(()), Some(index), Some(blueprint)) = (followed, index, self.blueprint.as_ref().filter(intact)) else {
            return self.abandon();
        };
        let keeps = match &self.gating {
            Gating::Undecided | Gating::Needless(_) => true,
            Gating::Twin(twin) => {
                let wanted = now() < self.wanted_at + UNWANTED && !twin.is_survey();
                wanted && twin.change(&self.context, blueprint, index, change).is_some()
            }
        };
        if !keeps {
            self.gating = Gating::Undecided;
            self.write_off();
        }
    }

    /// Notes a gated launch in this context, and gives leave to build a twin if one is lacking. `estimate` is the graph's
    /// GPU time, or zero.
    pub fn want_twin(&mut self, context: Handle, estimate: Nanos) -> Option<Allowance> {
        self.wanted_at = now();
        lock(self.thrift).note_gated(self.wanted_at);
        let nodes = self.blueprint.as_ref().filter(|_| context == self.context.identity.handle)?.nodes;
        self.review_survey(estimate);
        (self.lacks_twin() && lock(self.thrift).allows(self.wanted_at)).then_some(())?;
        let driver = self.context.driver;
        within(driver, context, || capture::relaxed(driver, || Allowance::ask(driver, self.link.line, nodes)))?
    }

    /// A twin serves on while another survey is due.
    fn lacks_twin(&self) -> bool {
        match &self.gating {
            Gating::Undecided => true,
            Gating::Twin(twin) if twin.is_survey() => false,
            _ => matches!(self.survey, Survey::Due),
        }
    }

    /// Call once the context is quiet, which it took this long to become.
    pub fn build_twin(&mut self, allowance: Allowance, waited: Nanos, is_quiet: &dyn Fn() -> bool) {
        self.outlay.spent += waited;
        if self.lacks_twin() {
            let (driver, context) = (self.context.driver, self.context.identity.handle);
            let built = self.spend(|own| within(driver, context, || own.make_twin(allowance, is_quiet))?);
            built.is_some_and(|built| built.is_none()).then(|| self.abandon());
        }
    }

    /// Those of the twin for a gated launch in this context, if there is one.
    pub fn stops(&mut self, context: Handle) -> Option<Stops> {
        match &self.gating {
            Gating::Twin(twin) if context == self.context.identity.handle => return Some(twin.stops),
            Gating::Needless(_) => {}
            _ => self.count_ungated(),
        }
        None
    }

    /// Another survey is due if changes have made the graph much longer or shorter.
    fn review_survey(&mut self, estimate: Nanos) {
        let length = match &self.gating {
            Gating::Twin(twin) => twin.stops.length,
            Gating::Needless(length) => *length,
            Gating::Undecided => 0,
        };
        let drifted = length != 0 && estimate > GRAPH_GATE_SPACING && !(length / 2..2 * length).contains(&estimate);
        if drifted && self.wanted_at > self.next_survey.0 && lock(self.thrift).allows(self.wanted_at) {
            self.survey = Survey::Due;
        }
    }

    /// Gives nothing if there can never be one.
    fn make_twin(&mut self, allowance: Allowance, is_quiet: &dyn Fn() -> bool) -> Option<()> {
        let (context, blueprint) = (&*self.context, self.blueprint.as_ref()?);
        self.order.prepare(context.driver)?;
        if let Survey::Running(timers) = &self.survey {
            // Another thread may have launched it only just now.
            let Some(lengths) = timers.lengths(context.driver) else { return Some(()) };
            let pause = self.next_survey.1;
            (self.survey, self.next_survey) = (Survey::Done(lengths), (self.wanted_at + pause, 2 * pause));
        }
        let spacing = self.link.line.process.settings.gate_spacing.unwrap_or(GRAPH_GATE_SPACING);
        let plan = match &self.survey {
            Survey::Done(lengths) => Plan::Paced { lengths, spacing },
            _ => Plan::Survey,
        };
        self.gating = match Twin::build(context, blueprint, self.flags, plan, allowance, is_quiet)? {
            Built::Later => {
                self.write_off();
                return Some(());
            }
            Built::Needless(length) => Gating::Needless(length),
            Built::Twin(twin) => {
                for node in &self.disabled {
                    twin.change(context, blueprint, *self.names.get(node)?, Change::Enabled(false))?;
                }
                Gating::Twin(twin)
            }
        };
        Some(())
    }

    /// Uploads the application's own executable, which is ordered behind launches as a launch is.
    pub fn upload(&self, stream: Handle, call: &dyn Fn() -> Status) -> Status {
        if !capture::takes(self.context.driver, stream) {
            self.order.follow_twin(self.context.driver, stream);
        }
        call()
    }

    pub fn launch_original(&mut self, stream: Handle, call: &dyn Fn() -> Status) -> Status {
        if capture::takes(self.context.driver, stream) {
            return call();
        }
        self.order.follow_twin(self.context.driver, stream);
        let status = call();
        if status == SUCCESS {
            self.order.launched_original();
        }
        status
    }

    /// Launches the twin that was prepared, unless another thread has changed the executable since. `launch` forwards
    /// the application's call with another executable, and works only once.
    pub fn launch_twin(&mut self, stream: Handle, launch: &dyn Fn(Handle) -> Status) -> Status {
        let (driver, original) = (self.context.driver, self.handle);
        let captured = capture::takes(driver, stream);
        let twin = match &mut self.gating {
            Gating::Twin(twin) if !captured && self.order.follow_any(driver, original, stream).is_some() => twin,
            _ => return self.launch_original(stream, &|| launch(original)),
        };
        if launch(twin.executable.handle) != SUCCESS {
            self.abandon();
            // SAFETY: these are the application's own arguments.
            return self.launch_original(stream, &|| unsafe { driver.graph_launch(original, stream) });
        }
        self.order.launched_twin(driver, stream);
        self.link.line.process.count(Counter::Gates, twin.stops.gates);
        if let Some(timers) = twin.timers.take() {
            (self.survey, self.gating) = (Survey::Running(timers), Gating::Undecided);
        }
        SUCCESS
    }
}
