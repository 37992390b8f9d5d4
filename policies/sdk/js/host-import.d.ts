// The `host` interface of wit/scheduler.wit, as componentize-js binds it.
declare module "cugate:scheduler/host@0.1.0" {
  export function now(): bigint;
  export function setJobMode(job: number, mode: string): void;
  export function setQueueMode(queue: number, mode: string | null): void;
  export function release(launch: bigint): void;
  export function setTimer(token: number, delay: bigint): void;
  export function cancelTimer(token: number): void;
  export function launchName(): string;
  export function log(message: string): void;
  export function setMetric(name: string, value: number): void;
}
