// The state of the fake machine.
/** @import { Backlog, Launch, Mode, Queue, Request } from "../records.js" */

/**
 * @typedef {object} Attributes
 * @property {string} name
 * @property {number} priority
 * @property {number} weight
 * @property {number} user
 * @property {string} tenant
 * @property {Record<string, string>} labels
 */

/**
 * @typedef {object} JobState
 * @property {Attributes} attributes
 * @property {number} client
 * @property {Mode} mode
 * @property {string[]} otherGpus
 * @property {number} [hintedDeadline] That of the next request that a hint begins.
 * @property {number} gpuTime
 * @property {number} wait
 * @property {number} longestWait
 */

/** @typedef {{launch: Launch, name: string, isTold: boolean}} LaunchState */

/**
 * @typedef {object} QueueState
 * @property {Queue} queue
 * @property {Mode} [mode]
 * @property {boolean} isBusy
 * @property {Backlog} pending
 * @property {LaunchState[]} held
 * @property {LaunchState[]} running
 */

export class World {
  now = 0;
  clients = 0;
  /** @type {Map<number, JobState>} */
  jobs = new Map();
  /** @type {Map<number, QueueState>} */
  queues = new Map();
  /** @type {Map<number, Request>} */
  requests = new Map();
  /** When each token is due. @type {Map<number, number>} */
  timers = new Map();
  /** @type {number[]} */
  releases = [];
  launchName = "";
  /** @type {string[]} */
  log = [];
  /** @type {Map<string, number>} */
  metrics = new Map();
  /** @type {string[]} */
  moves = [];
  ignored = 0;
  #lastId = 0;

  /** @param {string} gpu @param {boolean} mps */
  constructor(gpu, mps) {
    this.gpu = gpu;
    this.mps = mps;
  }

  /** All kinds share one series, so that an id of the wrong kind names nothing. */
  newId() {
    return ++this.#lastId;
  }

  /** @param {number} job */
  job(job) {
    const state = this.jobs.get(job);
    if (!state) throw new Error(`there is no job ${job}; give an id from \`join\``);
    return state;
  }

  /** @param {number} queue */
  queue(queue) {
    const state = this.queues.get(queue);
    if (!state) throw new Error(`there is no queue ${queue}; \`queue(job)\` gives that of a job`);
    return state;
  }

  /** @param {number} job */
  queuesOf(job) {
    return [...this.queues.values()].filter((state) => state.queue.job === job);
  }

  /** @param {number} job */
  isBusy(job) {
    return this.queuesOf(job).some((state) => state.isBusy);
  }

  /** @param {QueueState} state */
  modeOf(state) {
    return state.mode ?? this.job(state.queue.job).mode;
  }

  /** @param {number} launch */
  holderOf(launch) {
    return [...this.queues.values()].find((state) => state.held.some((held) => held.launch.id === launch));
  }

  /** @param {QueueState} state */
  runs(state) {
    return state.isBusy && state.held.length === 0 && this.modeOf(state) !== "closed";
  }

  /** The earliest, or of those the lowest token. With none set, it is never due. */
  firstTimer() {
    const timers = [...this.timers].map(([token, due]) => ({ token, due }));
    return timers.sort((a, b) => a.due - b.due || a.token - b.token)[0] ?? { token: 0, due: Infinity };
  }

  /** @param {number} time */
  passTo(time) {
    for (const [job, state] of this.jobs) {
      const waits = this.isBusy(job) && !this.queuesOf(job).some((queue) => this.runs(queue));
      state.wait = waits ? state.wait + time - this.now : 0;
      state.longestWait = Math.max(state.longestWait, state.wait);
    }
    this.now = time;
  }
}
