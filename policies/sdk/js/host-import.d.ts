// The `host` interface of wit/scheduler.wit, which componentize-js binds. host.js gives its functions their types.
declare module "cugate:scheduler/host@0.1.0";
