/** @import { Job, Launch, Setup } from "./sdk/cugate-sdk.js" */
import { MICROSECOND, Policy, host } from "./sdk/cugate-sdk.js";

/** What a launch costs until its duration is known. */
const LEAST_COST = 5 * MICROSECOND;

export default class Pace extends Policy {
  static NAME = "pace";
  static ABOUT = "No stream gets far ahead of the slowest busy one";
  static SETTINGS = [
    { key: "lead", fallback: "2ms", about: "How much GPU time a stream may get ahead" },
    { key: "patience", fallback: "50ms", about: "The longest hold" },
  ];
  static STATE_VERSION = 1;

  /** @type {Map<number, number>} */
  weights = new Map();
  /** The GPU time that each busy queue has asked for, scaled by its job's weight. @type {Map<number, number>} */
  clocks = new Map();
  /** The lowest of those clocks. A queue that wakes starts here. */
  floor = 0;
  /** The newest held launch of each queue. @type {Map<number, number>} */
  held = new Map();
  launches = 0;

  /** @param {Setup} setup */
  constructor(setup) {
    super(setup);
    this.lead = setup.duration("lead");
    this.patience = setup.duration("patience");
  }

  /** @param {Job} job */
  jobJoined(job) {
    this.jobChanged(job);
    host.setJobMode(job.id, "ask");
  }

  /** @param {Job} job */
  jobChanged(job) {
    this.weights.set(job.id, job.weight);
  }

  /** @param {number} job */
  jobLeft(job) {
    this.weights.delete(job);
  }

  /** @param {number} _job @param {number} queue */
  queueBusy(_job, queue) {
    this.clocks.set(queue, this.floor);
  }

  /** @param {number} _job @param {number} queue */
  queueIdle(_job, queue) {
    this.clocks.delete(queue);
    this.held.delete(queue);
    this.catchUp();
    host.setMetric("launches", this.launches);
  }

  /** @param {Launch} launch */
  launch({ id, job, queue, estimate }) {
    this.launches += 1;
    const cost = Math.floor((Math.max(estimate, LEAST_COST) * 100) / (this.weights.get(job) ?? 100));
    this.clocks.set(queue, (this.clocks.get(queue) ?? this.floor) + cost);
    this.catchUp();
    if (!this.isAhead(queue)) return "run";
    if (!this.held.has(queue)) host.setTimer(queue, this.patience);
    this.held.set(queue, id);
    return "hold";
  }

  /** @param {number} queue */
  timer(queue) {
    this.release(queue);
  }

  save() {
    return new Uint8Array(BigUint64Array.of(BigInt(this.launches)).buffer);
  }

  /** @param {number} version @param {Uint8Array} saved */
  restore(version, saved) {
    if (version !== 1 || saved.length !== 8) return;
    this.launches = Number(new BigUint64Array(saved.slice().buffer)[0]);
    host.log(`JavaScript takes over after ${this.launches} launches`);
  }

  /** @param {number} queue */
  release(queue) {
    const launch = this.held.get(queue);
    if (launch === undefined) return;
    this.held.delete(queue);
    host.release(launch);
    host.cancelTimer(queue);
  }

  /** @param {number} queue */
  isAhead(queue) {
    return (this.clocks.get(queue) ?? 0) - this.floor > this.lead;
  }

  catchUp() {
    if (this.clocks.size > 0) this.floor = Math.min(...this.clocks.values());
    for (const queue of [...this.held.keys()].sort((a, b) => a - b)) {
      if (!this.isAhead(queue)) this.release(queue);
    }
  }
}
