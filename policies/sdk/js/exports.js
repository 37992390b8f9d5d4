// Turns the component's exports into calls on one instance of a policy.
// The engine writes an uncaught exception and its stack to the policy log, and then traps.
/** @import { Job, Launch } from "./records.js" */
import { Policy } from "./policy.js";
import { Setup } from "./records.js";

/** @typedef {{key: string, value: string}[]} Pairs */
/** @typedef {(...values: any[]) => unknown} Export */

/** @param {Pairs} pairs */
const toMap = (pairs) => new Map(pairs.map(({ key, value }) => [key, value]));

/** @param {Omit<Job, "labels"> & {labels: Pairs}} job */
const toJob = (job) => ({ ...job, labels: toMap(job.labels) });

/** A 64-bit integer arrives as a BigInt, alone or as a field of a record. @param {any} value */
function withNumbers(value) {
  if (typeof value === "bigint") return Number(value);
  if (typeof value === "object" && !ArrayBuffer.isView(value)) {
    for (const key in value) if (typeof value[key] === "bigint") value[key] = Number(value[key]);
  }
  return value;
}

/** The same for a launch, which comes too often to search its fields. @param {Launch} launch */
function toLaunch(launch) {
  launch.id = Number(launch.id);
  launch.bytes = Number(launch.bytes);
  launch.estimate = Number(launch.estimate);
  return launch;
}

/** Every function of every exported interface, by name. @param {typeof Policy} Class */
export function exportsOf(Class) {
  if (!(Class?.prototype instanceof Policy) || !Class.NAME) {
    throw new TypeError("the default export of policy.js must be a class that extends Policy and has a static NAME");
  }
  /** @type {Policy} */
  let policy;

  /** @type {Record<string, Export>} */
  const converting = {
    describe: () => ({
      name: Class.NAME,
      about: Class.ABOUT,
      settings: Class.SETTINGS,
      stateVersion: Class.STATE_VERSION,
    }),
    configure({ settings, device, placement, maxHold }) {
      device.memory = Number(device.memory);
      try {
        policy = new Class(new Setup(toMap(settings), device, placement, Number(maxHold)));
      } catch (error) {
        if (error instanceof RangeError) return { tag: "err", val: error.message };
        throw error;
      }
      return { tag: "ok" };
    },
    jobJoined: (job) => policy.jobJoined(toJob(job)),
    jobChanged: (job) => policy.jobChanged(toJob(job)),
    launch(launch) {
      const verdict = policy.launch(toLaunch(launch));
      if (verdict === "run" || verdict === "hold") return verdict;
      throw new TypeError(`launch returned ${verdict}; it must return "run" or "hold"`);
    },
    launchStarted: (launch) => policy.launchStarted(toLaunch(launch)),
  };

  /** @param {string} name @returns {Export} */
  function forward(name) {
    return (...values) => Reflect.get(policy, name).apply(policy, values.map(withNumbers));
  }

  const hooks = Object.getOwnPropertyNames(Policy.prototype).filter((name) => name !== "constructor");
  const names = [...hooks, "describe", "configure"];
  return Object.fromEntries(names.map((name) => [name, converting[name] ?? forward(name)]));
}
