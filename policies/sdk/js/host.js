// What a policy may do. Actions take effect together, in order, when the hook returns.
/** @import { Mode } from "./records.js" */
import { imports } from "./imports.js";

/** The time of the event being handled, in nanoseconds. */
export function now() {
  return Number(imports.host.now());
}

/** Sets the mode of a job's queues, except those with a mode of their own. @param {number} job @param {Mode} mode */
export function setJobMode(job, mode) {
  imports.host.setJobMode(job, mode);
}

/** Gives a queue a mode of its own, or with null returns it to its job's. @param {number} queue @param {Mode?} mode */
export function setQueueMode(queue, mode) {
  imports.host.setQueueMode(queue, mode);
}

/** Lets a held launch run, after the earlier ones of its queue. @param {number} launch */
export function release(launch) {
  imports.host.release(BigInt(launch));
}

/**
 * Calls the `timer` hook once. It replaces a timer with the same token.
 * @param {number} token
 * @param {number} delay In nanoseconds.
 */
export function setTimer(token, delay) {
  // A delay outside 64 bits would wrap around.
  imports.host.setTimer(token, BigInt(Math.round(Math.min(Math.max(delay, 0), 2 ** 63))));
}

/** @param {number} token */
export function cancelTimer(token) {
  imports.host.cancelTimer(token);
}

/** Inside `launch` and `launchStarted`, the name of that launch. @returns {string} */
export function launchName() {
  return imports.host.launchName();
}

/** Adds a line to the policy log. @param {string} message */
export function log(message) {
  imports.host.log(String(message));
}

/** Publishes a gauge. @param {string} name @param {number} value */
export function setMetric(name, value) {
  imports.host.setMetric(name, value);
}
