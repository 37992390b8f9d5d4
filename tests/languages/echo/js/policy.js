// The twin of ../c/policy.c.
/** @import { Backlog, Client, Job, Launch, Queue, Request, Setup, Verdict, Work } from "./sdk/cugate-sdk.js" */
import { Policy, gpus, host, pending, tenants } from "./sdk/cugate-sdk.js";

const KINDS = ["kernel", "graph", "copy", "memset"];

/** @param {string} text */
const hash = (text) => new TextEncoder().encode(text).reduce((value, letter) => (value * 31 + letter) % 1000003, 0);

export default class Echo extends Policy {
  static NAME = "echo";
  static STATE_VERSION = 7;

  sum = 0;
  launches = 0;
  held = new Map();

  /** @param {Setup} it */
  constructor(it) {
    super(it);
    const gpu = it.device;
    this.mix(gpu.name, gpu.multiprocessors, gpu.threadsPerMultiprocessor, gpu.blocksPerMultiprocessor);
    this.mix(gpu.registersPerMultiprocessor, gpu.sharedMemoryPerMultiprocessor, gpu.memory);
    this.mix(Number(it.placement === "shared"), it.maxHold, gpus.current());
  }

  /** A BigInt, which the SDK must not hand out, throws here. @param {(number | string)[]} values */
  mix(...values) {
    for (const it of values) this.sum = (this.sum * 31 + (typeof it === "string" ? hash(it) : it)) % 1000003;
  }

  /** @param {Job} job */
  jobJoined(job) {
    this.jobChanged(job);
    host.setJobMode(job.id, "ask");
  }
  /** @param {Job} it */
  jobChanged(it) {
    this.mix(1, it.id, it.name, it.user, it.priority + 1000, it.weight);
    this.mix(it.labels.get("limit") ?? "", tenants.ofJob(it.id));
  }
  /** @param {number} job */
  jobLeft(job) {
    this.mix(2, job);
  }
  /** @param {Client} it */
  clientJoined(it) {
    this.mix(3, it.id, it.job, it.name);
  }
  /** @param {number} job @param {number} client */
  clientLeft(job, client) {
    this.mix(4, job, client);
  }
  /** @param {Queue} it */
  queueOpened(it) {
    this.mix(5, it.id, it.client, it.job, it.thread, it.cudaPriority + 1000);
  }
  /** @param {number} job @param {number} queue */
  queueClosed(job, queue) {
    this.mix(6, job, queue);
  }
  /** @param {number} job @param {number} queue */
  queueBusy(job, queue) {
    this.mix(7, job, queue, host.now());
  }
  /** @param {number} _job @param {number} queue */
  queueIdle(_job, queue) {
    host.cancelTimer(queue);
    host.setQueueMode(queue, this.sum % 4 ? null : "gated");
    host.setMetric("sum", this.sum);
  }
  /** @param {number} job @param {number} queue @param {number} other */
  queueWaits(job, queue, other) {
    this.mix(8, job, queue, other);
  }
  /** @param {number} job @param {number} client @param {number} thread */
  synchronized(job, client, thread) {
    this.mix(9, job, client, thread);
  }
  /** @param {Work} it */
  completed(it) {
    this.mix(it.job, it.queue, it.launches, it.gpuTime, it.through);
  }
  /** @param {number} job @param {string} key @param {string} value */
  hint(job, key, value) {
    this.mix(job, key, value);
  }
  /** @param {number} job @param {number} bytes */
  memoryChanged(job, bytes) {
    this.mix(10, job, bytes);
  }
  /** @param {number} job @param {number} bytes */
  allowAllocation(job, bytes) {
    this.mix(11, job, bytes);
    return true;
  }

  /** @param {Request} it */
  requestBegan(it) {
    this.mix(12, it.id, it.job, it.client, it.thread, it.name, it.arrival, it.deadline ?? 1);
  }
  /** @param {number} job @param {number} request */
  requestEnded(job, request) {
    this.mix(13, job, request);
  }
  /** @param {number} job @param {number} queue @param {Backlog} it */
  pendingChanged(job, queue, it) {
    this.mix(14, job, queue);
    for (const backlog of [it, pending.ofQueue(queue), pending.ofJob(job)]) this.mix(backlog.launches, backlog.time);
  }
  /** @param {number} job */
  gpusChanged(job) {
    for (const gpu of gpus.others(job)) this.mix(15, job, gpu);
  }

  /** @param {Launch} it */
  launchStarted(it) {
    this.mix(it.id, it.job, it.queue, it.thread, KINDS.indexOf(it.kind), it.nameHash, it.grid.x, it.grid.y, it.grid.z);
    this.mix(it.block.x, it.block.y, it.block.z, it.sharedMemory, it.registers, it.bytes, it.estimate);
    this.mix(host.launchName());
  }
  /** @param {Launch} it @returns {Verdict} */
  launch(it) {
    this.launches++;
    this.launchStarted(it);
    if (this.sum % 8) return "run";
    this.held.set(it.queue, it.id);
    host.setTimer(it.queue, this.sum);
    return "hold";
  }
  /** @param {number} queue */
  timer(queue) {
    host.release(this.held.get(queue));
  }

  save() {
    return new Uint8Array(BigUint64Array.of(BigInt(this.launches)).buffer);
  }
  /** @param {number} version @param {Uint8Array} saved */
  restore(version, saved) {
    this.launches = Number(new DataView(saved.buffer, saved.byteOffset).getBigUint64(0, true));
    host.log(`JavaScript takes over after ${this.launches} launches, in ${saved.length} bytes of version ${version}`);
  }
}
