// A policy starts, its hooks are called, and its actions are applied.
/** @import { Setting } from "../records.js" */
/** @import { LaunchState, QueueState } from "./world.js" */
import { imports } from "../imports.js";
import { SECOND } from "../parse.js";
import { Policy } from "../policy.js";
import { Setup } from "../records.js";
import { mustBe, oneOf, options, text, whole } from "./checks.js";
import { interfaces } from "./interfaces.js";
import { World } from "./world.js";

const HOOKS = Object.getOwnPropertyNames(Policy.prototype).filter((name) => name !== "constructor");
const DEVICE = {
  name: "fake H100",
  multiprocessors: 132,
  threadsPerMultiprocessor: 2048,
  blocksPerMultiprocessor: 32,
  registersPerMultiprocessor: 64 * 2 ** 10,
  sharedMemoryPerMultiprocessor: 228 * 2 ** 10,
  memory: 80 * 2 ** 30,
};

/** @template {Policy} P */
export class Base {
  #interfaces;

  /**
   * Configures the policy on an H100 at time zero. A `RangeError` says why the settings were rejected.
   * @param {{new (setup: Setup): P, SETTINGS: Setting[]}} Class
   * @param {Record<string, string>} settings Any other has its fallback.
   * @param {{maxHold?: number, gpu?: string, embedded?: boolean, mps?: boolean}} machine
   */
  constructor(Class, settings = {}, machine = {}) {
    if (!(Class?.prototype instanceof Policy)) throw mustBe("the policy", Class, "a class that extends Policy");
    const defaults = { maxHold: 5 * SECOND, gpu: "GPU-0", embedded: false, mps: false };
    const { maxHold, gpu, embedded, mps } = options(machine, defaults);
    const values = new Map(Class.SETTINGS.map(({ key, fallback }) => [key, fallback]));
    for (const [key, value] of Object.entries(settings)) {
      if (!values.has(key)) throw new RangeError(`\`${key}\` is missing from SETTINGS; declare it`);
      values.set(key, text(`the setting \`${key}\``, value));
    }
    /** @protected */
    this.world = new World(gpu, mps);
    this.#interfaces = interfaces(this.world);
    Object.assign(imports, this.#interfaces);
    const placement = embedded ? "embedded" : "shared";
    this.policy = new Class(new Setup(values, { ...DEVICE }, placement, whole("maxHold", maxHold)));
  }

  /**
   * Calls any hook, such as `roomWanted` or `save`, applies its actions, and returns its result.
   * @template {keyof Policy} Hook
   * @param {Hook} hook
   * @param {Parameters<Policy[Hook]>} values
   */
  call(hook, ...values) {
    const result = this.tell(hook, ...values);
    this.settle();
    return result;
  }

  get now() {
    return this.world.now;
  }

  /** @param {number} job */
  mode(job) {
    return this.world.job(job).mode;
  }

  /** Its own mode, or else its job's. @param {number} queue */
  queueMode(queue) {
    return this.world.modeOf(this.world.queue(queue));
  }

  /** @param {number} launch */
  isHeld(launch) {
    return this.world.holderOf(launch) !== undefined;
  }

  /** @param {number} job */
  gpuTime(job) {
    return this.world.job(job).gpuTime;
  }

  /** The longest that the job has had work of which none could run. @param {number} job */
  longestWait(job) {
    return this.world.job(job).longestWait;
  }

  /** How many are set. */
  get timers() {
    return this.world.timers.size;
  }

  /** The lines from `host.log`. `console.log` goes to the terminal. */
  get log() {
    return this.world.log;
  }

  get metrics() {
    return this.world.metrics;
  }

  /** The actions of `residency` so far, as in `["manage", "evict 1"]`. */
  get moves() {
    return this.world.moves;
  }

  /** How many named an id that is not there, or gave a metric that the real host would drop. */
  get ignoredActions() {
    return this.world.ignored;
  }

  /**
   * Calls a hook. Its releases wait for `settle`, at the end of the event.
   * @protected
   * @template {keyof Policy} Hook
   * @param {Hook} hook
   * @param {Parameters<Policy[Hook]>} values
   * @returns {ReturnType<Policy[Hook]>}
   */
  tell(hook, ...values) {
    oneOf("the hook", /** @type {string} */ (hook), HOOKS);
    Object.assign(imports, this.#interfaces);
    const result = Reflect.apply(this.policy[hook], this.policy, values);
    const what = `the result of \`${hook}\``;
    if (hook === "launch") oneOf(what, result, ["run", "hold"]);
    if (hook === "allowAllocation") oneOf(what, result, [true, false]);
    if (hook === "save" && !(result instanceof Uint8Array)) throw mustBe(what, result, "a Uint8Array");
    return result;
  }

  /**
   * Lets a queue's held launches run, up to `through`. The policy hears of each but that one.
   * @protected
   * @param {QueueState} queue
   */
  release(queue, through = Infinity) {
    for (const state of queue.held.filter((held) => held.launch.id <= through)) {
      queue.held.shift();
      queue.running.push(state);
      if (state.isTold && state.launch.id !== through) this.#tellOfLaunch("launchStarted", state);
    }
  }

  /** @protected */
  settle() {
    const world = this.world;
    while (world.releases.length > 0 || [...world.queues.values()].some((queue) => this.review(queue))) {
      for (const launch of world.releases.splice(0)) {
        const queue = world.holderOf(launch);
        if (queue) this.release(queue, launch);
        else world.ignored++;
      }
    }
  }

  /** @param {"launch" | "launchStarted"} hook @param {LaunchState} state */
  #tellOfLaunch(hook, { launch, name }) {
    this.world.launchName = name;
    const result = this.tell(hook, { ...launch });
    this.world.launchName = "";
    return result;
  }

  /**
   * Releases held launches or puts one to the policy, if the queue's mode calls for that. Says whether it did.
   * @protected
   * @param {QueueState} queue
   */
  review(queue) {
    const mode = this.world.modeOf(queue);
    if (queue.held.length > 0 && (mode === "open" || mode === "gated")) {
      this.release(queue);
      return true;
    }
    const untold = queue.held.find((state) => !state.isTold);
    if (mode !== "ask" || !untold) return false;
    untold.isTold = true;
    if (this.#tellOfLaunch("launch", untold) === "run") this.release(queue, untold.launch.id);
    return true;
  }
}
