// This GPU and the machine's others. A GPU is named by its UUID, as `nvidia-smi -L` prints it.
import { imports } from "./imports.js";

/** The one that this policy schedules. @returns {string} */
export function current() {
  return imports.gpus.current();
}

/** The others on which the job has a client, sorted. @param {number} job @returns {string[]} */
export function others(job) {
  return imports.gpus.others(job);
}
