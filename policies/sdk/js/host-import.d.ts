// The imports of wit/scheduler.wit, which componentize-js binds. The file of each name gives them their types.
declare module "cugate:scheduler/gpus@0.1.0";
declare module "cugate:scheduler/host@0.1.0";
declare module "cugate:scheduler/pending@0.1.0";
declare module "cugate:scheduler/residency@0.1.0";
declare module "cugate:scheduler/sharing@0.1.0";
declare module "cugate:scheduler/tenants@0.1.0";
