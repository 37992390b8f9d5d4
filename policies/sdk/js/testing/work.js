// Work begins, is launched and finishes, as time passes.
/** @import { Policy } from "../policy.js" */
/** @import { Backlog, LaunchKind } from "../records.js" */
/** @import { QueueState } from "./world.js" */
import { MICROSECOND, MILLISECOND } from "../parse.js";
import { Base } from "./base.js";
import { oneOf, options, text, whole } from "./checks.js";

const UNMEASURED = 100 * MICROSECOND;
/** One block of one thread, which has not been measured. */
const KERNEL = {
  estimate: 0,
  kind: /** @type {LaunchKind} */ ("kernel"),
  grid: [1, 1, 1],
  block: [1, 1, 1],
  sharedMemory: 0,
  registers: 0,
  bytes: 0,
};

/** @param {number[]} size */
const toDim3 = ([x = 1, y = 1, z = 1]) => ({ x, y, z });

/** @param {string} name */
const hashOf = (name) => new TextEncoder().encode(name).reduce((hash, byte) => (hash * 31 + byte) >>> 0, 0);

/** @template {Policy} P @extends {Base<P>} */
export class WithWork extends Base {
  /** The job's first queue. @param {number} job */
  queue(job) {
    this.world.job(job);
    const [first] = this.world.queuesOf(job);
    if (!first) throw new Error(`job ${job} has closed all its queues; call \`openQueue\``);
    return first.queue.id;
  }

  /** The job's first queue has work. @param {number} job */
  busy(job) {
    this.queueBusy(this.queue(job));
  }

  /** The work of all its queues has finished. @param {number} job */
  idle(job) {
    this.world.job(job);
    for (const { queue } of this.world.queuesOf(job)) this.queueIdle(queue.id);
  }

  /** @param {number} queue */
  queueBusy(queue) {
    const state = this.world.queue(queue);
    if (state.isBusy) return;
    const job = state.queue.job;
    const isFirst = !this.world.isBusy(job);
    state.isBusy = true;
    this.tell("queueBusy", job, queue);
    if (isFirst) this.tell("jobBusy", job);
    this.settle();
  }

  /** @param {number} queue */
  queueIdle(queue) {
    const state = this.world.queue(queue);
    if (state.held.length > 0) throw new Error(`queue ${queue} cannot go idle while it has a held launch`);
    this.drain(state);
  }

  /**
   * Makes the queue busy, like the next two. The launch is pending whether it runs or is held.
   * @param {number} queue
   * @param {Partial<typeof KERNEL>} details
   */
  launch(queue, name = "", details = {}) {
    const { grid, block, ...rest } = options(details, KERNEL);
    const shape = { nameHash: hashOf(text("the name", name)), grid: toDim3(grid), block: toDim3(block), ...rest };
    if (oneOf("the kind", rest.kind, ["kernel", "graph", "copy", "memset"]) !== "kernel") {
      Object.assign(shape, { grid: toDim3([0, 0, 0]), block: toDim3([0, 0, 0]), sharedMemory: 0, registers: 0 });
    }
    const time = whole("the estimate", rest.estimate) || UNMEASURED;
    this.queueBusy(queue);
    const state = this.world.queue(queue);
    const launch = { id: this.world.newId(), job: state.queue.job, queue, thread: state.queue.thread, ...shape };
    state.held.push({ launch, name, isTold: false });
    this.review(state);
    this.setPending(queue, state.pending.launches + 1, state.pending.time + time);
    return launch.id;
  }

  /** @param {number} queue @param {number} launches @param {number} time */
  setPending(queue, launches, time) {
    const backlog = { launches: whole("the number of launches", launches), time: whole("the time", time) };
    this.queueBusy(queue);
    this.#tellPending(this.world.queue(queue), backlog);
    this.settle();
  }

  /**
   * The queue's oldest launches have finished, and are pending no longer. The clock does not move.
   * @param {number} queue @param {number} launches @param {number} gpuTime
   */
  complete(queue, launches, gpuTime) {
    whole("the number of launches", launches);
    whole("the GPU time", gpuTime);
    this.queueBusy(queue);
    const state = this.world.queue(queue);
    const time = Math.max(state.pending.time - gpuTime, 0);
    this.#tellPending(state, { launches: Math.max(state.pending.launches - launches, time > 0 ? 1 : 0), time });
    this.#finish(state, launches, gpuTime);
    this.settle();
  }

  /** Time passes, and timers fall due. @param {number} time */
  advance(time) {
    const world = this.world;
    const end = world.now + whole("the time", time);
    for (let timer = world.firstTimer(); timer.due <= end; timer = world.firstTimer()) {
      world.passTo(timer.due);
      world.timers.delete(timer.token);
      this.call("timer", timer.token);
    }
    world.passTo(end);
  }

  /**
   * The same, while the busy queues that may run share the GPU equally. Each reports a launch every millisecond and at
   * every timer, and none runs out of work.
   * @param {number} time
   */
  run(time) {
    const world = this.world;
    const end = world.now + whole("the time", time);
    while (world.now < end) {
      const step = Math.min(end, world.now + MILLISECOND, world.firstTimer().due) - world.now;
      const running = [...world.queues.values()].filter((state) => world.runs(state));
      world.passTo(world.now + step);
      for (const { queue } of running) this.complete(queue.id, 1, Math.floor(step / running.length));
      this.advance(0);
    }
  }

  /**
   * Its held launches run, all finish, and it goes idle.
   * @protected
   * @param {QueueState} state
   */
  drain(state) {
    const { job, id } = state.queue;
    this.release(state);
    this.#tellPending(state, { launches: 0, time: 0 });
    if (state.running.length > 0) this.#finish(state, state.running.length, 0);
    if (state.isBusy) {
      state.isBusy = false;
      this.tell("queueIdle", job, id);
      if (!this.world.isBusy(job)) {
        this.world.job(job).wait = 0;
        this.tell("jobIdle", job);
      }
    }
    this.settle();
  }

  /** @param {QueueState} state @param {Backlog} backlog */
  #tellPending(state, backlog) {
    if (backlog.launches === state.pending.launches && backlog.time === state.pending.time) return;
    state.pending = { ...backlog };
    this.tell("pendingChanged", state.queue.job, state.queue.id, backlog);
  }

  /** @param {QueueState} state @param {number} launches @param {number} gpuTime */
  #finish({ queue, running }, launches, gpuTime) {
    const told = running.splice(0, launches).filter((state) => state.isTold);
    this.world.job(queue.job).gpuTime += gpuTime;
    this.tell("completed", { job: queue.job, queue: queue.id, launches, gpuTime, through: told.pop()?.launch.id ?? 0 });
  }
}
