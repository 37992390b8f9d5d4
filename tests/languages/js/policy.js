// Prints its settings, and throws when a job joins. With `switch` off it moves jobs instead, and with `watch` on
// it prints what it sees: each job's tenant and GPUs, the first requests, and the first changes of pending work.
/** @import { Backlog, Job, Request, Setup } from "./sdk/cugate-sdk.js" */
import { Policy, gpus, pending, residency, sharing, tenants } from "./sdk/cugate-sdk.js";

const FALLBACKS = { duration: " 1.5 MS", fraction: "25 %", count: "4", switch: "On", watch: "off" };

function explode() {
  throw new Error("on purpose");
}

export default class Faulty extends Policy {
  static NAME = "faulty";
  static SETTINGS = Object.entries(FALLBACKS).map(([key, fallback]) => ({ key, fallback, about: "" }));

  /** @param {Setup} setup */
  constructor(setup) {
    super(setup);
    const on = Number(setup.switch("switch"));
    this.values = [setup.duration("duration"), setup.fraction("fraction"), setup.count("count"), on];
    this.explodes = on;
    this.holder = this.waiter = this.free = 0;
    this.isOut = false;
    this.watches = setup.switch("watch");
    // How many more of each to print.
    this.beginnings = this.ends = this.changes = this.watches ? 3 : 0;
    residency.manage();
  }

  /** @param {Job} job */
  jobJoined(job) {
    if (this.watches) console.log(`job ${job.id} tenant [${tenants.ofJob(job.id)}] gpu [${gpus.current()}]`);
    else console.log(`read ${this.values.join(" ")} mps ${Number(sharing.underMps())}`);
    if (this.explodes) explode();
  }

  /** @param {number} free */
  cardChanged(free) {
    this.free = free;
  }

  /** @param {number} job @param {number} onCard @param {number} offCard @param {number} fixed */
  residencyChanged(job, onCard, offCard, fixed) {
    if (onCard > offCard + fixed) this.holder = job;
  }

  /** @param {number} job @param {number} bytes */
  roomWanted(job, bytes) {
    if (bytes === 0) return;
    this.waiter = job;
    if (job > 2) residency.refuse(job);
    else residency.evict(this.holder);
  }

  /** @param {number} job @param {boolean} out */
  moveBegan(job, out) {
    this.isOut = out && job === this.holder;
  }

  /** @param {number} job @param {boolean} done @param {number} took */
  moveEnded(job, done, took) {
    console.log(`moved ${job} ${Number(done)} ${took} free ${this.free}`);
    if (this.isOut) residency.restore(this.waiter);
  }

  /** @param {number} job */
  gpusChanged(job) {
    if (this.watches) console.log(`job ${job} others [${gpus.others(job).join(" ")}]`);
  }

  /** @param {Request} request */
  requestBegan({ id, job, client, thread, name, arrival, deadline }) {
    if (this.beginnings-- <= 0) return;
    // JSON refuses a BigInt, so this shows that the times are plain numbers.
    const times = `arrival ${JSON.stringify(arrival)} due ${JSON.stringify(deadline) ?? "never"}`;
    console.log(`began ${id} job ${job} client ${client} thread ${thread} [${name}] ${times}`);
  }

  /** @param {number} job @param {number} request */
  requestEnded(job, request) {
    if (this.ends-- > 0) console.log(`ended ${JSON.stringify(request)} job ${job}`);
  }

  /** @param {number} job @param {number} queue @param {Backlog} backlog */
  pendingChanged(job, queue, backlog) {
    if (this.changes-- <= 0) return;
    const backlogs = [backlog, pending.ofQueue(queue), pending.ofJob(job)];
    const [told, ofQueue, ofJob] = backlogs.map(({ launches, time }) => `${launches} ${JSON.stringify(time)}`);
    console.log(`pending ${told} queue ${queue} has ${ofQueue} job ${job} has ${ofJob}`);
  }
}
