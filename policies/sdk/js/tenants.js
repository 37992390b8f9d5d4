// Whose a job is. The operator assigns that, and a job cannot claim it.
import { imports } from "./imports.js";

/** Such as `research/vision`, or empty if it has none. @param {number} job @returns {string} */
export function ofJob(job) {
  return imports.tenants.ofJob(job);
}
