/**
 * The imported interfaces of wit/scheduler.wit, by name. connect.js fills it in a component, and testing.js in a test.
 * @type {Record<string, any>}
 */
export const imports = {};
