// Moving jobs off the card and back. These are actions, like those of `host`.

import { imports } from "./imports.js";

/** From now on a job that lacks room waits for this policy. Call it in the constructor. */
export function manage() {
  imports.residency.manage();
}

/** Moves a swappable job's memory to the host. @param {number} job */
export function evict(job) {
  imports.residency.evict(job);
}

/** Moves it back, if all of it fits. @param {number} job */
export function restore(job) {
  imports.residency.restore(job);
}

/** Ends the job's wait for room, which fails its allocations. @param {number} job */
export function refuse(job) {
  imports.residency.refuse(job);
}
