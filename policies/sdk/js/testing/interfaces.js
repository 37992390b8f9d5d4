// The host's functions over a `World`, as the bindings give them to a component: a 64-bit integer is a BigInt.
/** @import { Mode } from "../records.js" */
/** @import { QueueState, World } from "./world.js" */
import { MICROSECOND, SECOND } from "../parse.js";
import { oneOf, text, whole } from "./checks.js";

const YEAR = 365 * 24 * 3600 * SECOND;
/** @type {Mode[]} */
const MODES = ["open", "gated", "closed", "ask"];

/** @param {string} what @param {number} value */
const id = (what, value) => whole(what, value, 2 ** 32 - 1);

/** @param {(QueueState | undefined)[]} queues */
function backlog(queues) {
  const launches = queues.reduce((sum, state) => sum + (state?.pending.launches ?? 0), 0);
  return { launches, time: BigInt(queues.reduce((sum, state) => sum + (state?.pending.time ?? 0), 0)) };
}

/** Each one, by its name in the WIT. @param {World} world */
export function interfaces(world) {
  /** @param {number} job */
  const findJob = (job) => world.jobs.get(id("the job", job));
  /** @param {number} queue */
  const findQueue = (queue) => world.queues.get(id("the queue", queue));

  /** @param {string} action */
  const move = (action) => (/** @type {number} */ job) => {
    if (findJob(job)) world.moves.push(`${action} ${job}`);
    else world.ignored++;
  };

  const host = {
    now: () => BigInt(world.now),
    /** @param {number} job @param {Mode} mode */
    setJobMode(job, mode) {
      oneOf("the mode", mode, MODES);
      if (findJob(job)) world.job(job).mode = mode;
      else world.ignored++;
    },
    /** @param {number} queue @param {Mode?} [mode] */
    setQueueMode(queue, mode) {
      oneOf("the mode", mode ?? null, [...MODES, null]);
      if (findQueue(queue)) world.queue(queue).mode = mode ?? undefined;
      else world.ignored++;
    },
    /** @param {bigint} launch */
    release(launch) {
      world.releases.push(Number(launch));
    },
    /** @param {number} token @param {bigint} delay */
    setTimer(token, delay) {
      world.timers.set(id("the token", token), world.now + Math.min(Math.max(Number(delay), MICROSECOND), YEAR));
    },
    /** @param {number} token */
    cancelTimer(token) {
      world.timers.delete(id("the token", token));
    },
    launchName: () => world.launchName,
    /** @param {string} message */
    log(message) {
      world.log.push(message);
    },
    /** @param {string} name @param {number} value */
    setMetric(name, value) {
      const fits = new TextEncoder().encode(text("the name", name)).length <= 128;
      if (fits && Number.isFinite(Number(value))) world.metrics.set(name, Number(value));
      else world.ignored++;
    },
  };

  return {
    host,
    sharing: { underMps: () => world.mps && world.clients > 0 },
    residency: {
      manage: () => void world.moves.push("manage"),
      evict: move("evict"),
      restore: move("restore"),
      refuse: move("refuse"),
    },
    pending: {
      /** @param {number} queue */
      ofQueue: (queue) => backlog([findQueue(queue)]),
      /** @param {number} job */
      ofJob: (job) => backlog(world.queuesOf(id("the job", job))),
    },
    gpus: {
      current: () => world.gpu,
      /** @param {number} job */
      others: (job) => [...(findJob(job)?.otherGpus ?? [])],
    },
    tenants: {
      /** @param {number} job */
      ofJob: (job) => findJob(job)?.attributes.tenant ?? "",
    },
  };
}
