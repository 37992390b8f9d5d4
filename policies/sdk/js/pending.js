// Work that was launched and has not finished, in every mode. An idle or unknown queue or job has none.
/** @import { Backlog } from "./records.js" */
import { imports } from "./imports.js";

/** @param {{launches: number, time: bigint}} backlog @returns {Backlog} */
const toBacklog = ({ launches, time }) => ({ launches, time: Number(time) });

/** @param {number} queue */
export function ofQueue(queue) {
  return toBacklog(imports.pending.ofQueue(queue));
}

/** @param {number} job */
export function ofJob(job) {
  return toBacklog(imports.pending.ofJob(job));
}
