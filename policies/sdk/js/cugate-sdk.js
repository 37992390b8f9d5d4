// Write a cugate scheduling policy in JavaScript: extend `Policy`, act through `host`, and make the class the
// default export of policy.js. wit/scheduler.wit has the units of every field and the order of the hooks.
// Every integer is a plain number, and `console.log` writes to the policy log.

export * as gpus from "./gpus.js";
export * as host from "./host.js";
export * as parse from "./parse.js";
export * as pending from "./pending.js";
export * as residency from "./residency.js";
export * as sharing from "./sharing.js";
export * as tenants from "./tenants.js";
export { MICROSECOND, MILLISECOND, SECOND } from "./parse.js";
export { Policy } from "./policy.js";
export * from "./records.js";
