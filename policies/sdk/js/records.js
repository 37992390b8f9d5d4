// What a policy is told. Times are in nanoseconds and sizes in bytes.
import * as parse from "./parse.js";

/** @typedef {"open" | "gated" | "closed" | "ask"} Mode */
/** @typedef {"run" | "hold"} Verdict */
/** @typedef {"embedded" | "shared"} Placement */
/** @typedef {"kernel" | "graph" | "copy" | "memset"} LaunchKind */
/** @typedef {{x: number, y: number, z: number}} Dim3 */

/**
 * @typedef {object} Setting
 * @property {string} key
 * @property {string} fallback The value when the user gives none.
 * @property {string} about One line for people.
 */

/**
 * @typedef {object} Device
 * @property {string} name
 * @property {number} multiprocessors
 * @property {number} threadsPerMultiprocessor
 * @property {number} blocksPerMultiprocessor
 * @property {number} registersPerMultiprocessor
 * @property {number} sharedMemoryPerMultiprocessor
 * @property {number} memory
 */

/**
 * @typedef {object} Job
 * @property {number} id
 * @property {string} name
 * @property {number} user
 * @property {number} priority Higher goes first.
 * @property {number} weight At least 1. The default is 100.
 * @property {Map<string, string>} labels
 */

/** @typedef {{id: number, job: number, name: string}} Client */

/**
 * @typedef {object} Queue
 * @property {number} id
 * @property {number} client
 * @property {number} job
 * @property {number} thread
 * @property {number} cudaPriority As in CUDA: lower goes first.
 */

/**
 * @typedef {object} Launch
 * @property {number} id
 * @property {number} job
 * @property {number} queue
 * @property {number} thread
 * @property {LaunchKind} kind
 * @property {number} nameHash
 * @property {Dim3} grid
 * @property {Dim3} block
 * @property {number} sharedMemory
 * @property {number} registers
 * @property {number} bytes
 * @property {number} estimate Zero until this work has been measured.
 */

/**
 * @typedef {object} Work
 * @property {number} job
 * @property {number} queue
 * @property {number} launches
 * @property {number} gpuTime
 * @property {number} through Every launch of the queue with an id up to this one has finished.
 */

/**
 * @typedef {object} Request
 * @property {number} id
 * @property {number} job
 * @property {number} client Zero for a bare hint, like `thread`.
 * @property {number} thread
 * @property {string} name What the application calls it. It may be empty.
 * @property {number} arrival When it reached the application, on the clock of `host.now`.
 * @property {number} [deadline] The time by which it is due, which may have passed.
 */

/**
 * @typedef {object} Backlog
 * @property {number} launches
 * @property {number} time The sum of their estimates.
 */

/** What a policy starts with. */
export class Setup {
  /**
   * @param {Map<string, string>} settings
   * @param {Device} device
   * @param {Placement} placement
   * @param {number} maxHold
   */
  constructor(settings, device, placement, maxHold) {
    this.settings = settings;
    this.device = device;
    this.placement = placement;
    this.maxHold = maxHold;
  }

  /**
   * A setting, read by any function. A `RangeError` names the key.
   * @template T
   * @param {string} key
   * @param {(text: string) => T} read
   */
  get(key, read) {
    const text = this.settings.get(key);
    if (text === undefined) throw new RangeError(`\`${key}\` is missing from SETTINGS; declare it`);
    try {
      return read(text);
    } catch (error) {
      throw error instanceof RangeError ? new RangeError(`${key}: ${error.message}`) : error;
    }
  }

  /** A setting such as `20ms`, in nanoseconds. @param {string} key */
  duration(key) {
    return this.get(key, parse.duration);
  }

  /** A setting such as `25%`, as a number from 0 to 1. @param {string} key */
  fraction(key) {
    return this.get(key, parse.fraction);
  }

  /** A setting such as `4`. @param {string} key */
  count(key) {
    return this.get(key, parse.count);
  }

  /** A setting such as `on` or `off`. @param {string} key */
  switch(key) {
    return this.get(key, parse.switch);
  }
}
