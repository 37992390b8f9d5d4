// The fake host tells a policy what the real one would, in the same order.
import assert from "node:assert/strict";
import { test } from "node:test";

import { MILLISECOND as MS, Policy, gpus, host, pending, residency, sharing, tenants } from "../sdk/cugate-sdk.js";
import { FakeHost } from "../sdk/testing.js";

/** Notes each hook, and holds every launch that it is asked about. */
class Listener extends Policy {
  static SETTINGS = [{ key: "turn", fallback: "1ms", about: "" }];
  heard = [];

  constructor(setup) {
    super(setup);
    this.setup = setup;
    for (const name of Object.getOwnPropertyNames(Policy.prototype)) {
      if (name !== "launch") this[name] = (...values) => void this.heard.push([name, ...values]);
    }
  }

  launch(launch) {
    this.heard.push(["launch", launch.id, host.launchName()]);
    return "hold";
  }

  take(hook) {
    return this.heard.splice(0).filter(([name]) => !hook || name === hook);
  }

  takeNames() {
    return Array.from(this.take(), ([name]) => name).join(" ");
  }
}

function start() {
  const fake = new FakeHost(Listener, {}, { gpu: "GPU-7", mps: true });
  const job = fake.join("serve", { tenant: "research/vision" });
  assert.equal(fake.policy.takeNames(), "jobJoined clientJoined queueOpened");
  return { fake, job, queue: fake.queue(job), policy: fake.policy };
}

test("a policy starts with its fallbacks, or with what the test gives", () => {
  const read = ({ policy: { setup } }) => [setup.duration("turn"), setup.placement, setup.maxHold];
  assert.deepEqual(read(new FakeHost(Listener)), [MS, "shared", 5000 * MS]);
  const given = new FakeHost(Listener, { turn: "2ms" }, { embedded: true, maxHold: 9 * MS });
  assert.deepEqual(read(given), [2 * MS, "embedded", 9 * MS]);
});

test("a job leaves in reverse, and its requests end first", () => {
  const { fake, job, policy } = start();
  fake.busy(job);
  fake.begin(job);
  assert.equal(policy.takeNames(), "queueBusy jobBusy hint requestBegan");
  fake.leave(job);
  assert.equal(policy.takeNames(), "queueIdle jobIdle queueClosed hint requestEnded clientLeft jobLeft");
});

test("a job is busy while any queue is", () => {
  const { fake, job, policy } = start();
  const other = fake.openQueue(job, { cudaPriority: -1 });
  assert.deepEqual(policy.take(), [["queueOpened", { id: other, client: 2, job, thread: 1, cudaPriority: -1 }]]);
  fake.busy(job);
  fake.queueBusy(other);
  fake.idle(job);
  assert.equal(policy.takeNames(), "queueBusy jobBusy queueBusy queueIdle queueIdle jobIdle");
});

test("requests are one to hints, with the earliest deadline", () => {
  const { fake, job, policy } = start();
  fake.advance(10 * MS);
  const late = fake.begin(job, "chat", { waited: 2 * MS, deadline: 20 * MS });
  fake.end(fake.begin(job, "", { deadline: 5 * MS }));
  fake.end(late);
  const request = { id: late, job, client: 2, thread: 1, name: "chat", arrival: 8 * MS, deadline: 28 * MS };
  assert.deepEqual(policy.heard[2], ["requestBegan", request]);
  const hints = policy.take("hint").map((it) => it[3]);
  assert.deepEqual(hints, ["18000us", "begin", "5000us", "18000us", "end"]);
});

test("bare hints are one request at a time", () => {
  const { fake, job, policy } = start();
  fake.hint(job, "deadline", "3ms");
  fake.hint(job, "request", "begin");
  fake.hint(job, "request", "begin");
  const [first, ended, second] = policy.take().filter(([name]) => name !== "hint");
  assert.deepEqual(ended, ["requestEnded", job, first[1].id]);
  assert.deepEqual([first[1].client, first[1].deadline, second[1].deadline], [0, 3 * MS, undefined]);
});

test("pending work adds up, and changes before it completes", () => {
  const { fake, job, queue, policy } = start();
  fake.launch(queue, "", { estimate: 2 * MS });
  fake.launch(queue);
  fake.setPending(fake.openQueue(job), 3, MS);
  assert.deepEqual(pending.ofJob(job), { launches: 5, time: 3_100_000 });
  policy.take();
  fake.complete(queue, 1, 2 * MS);
  assert.deepEqual(policy.take(), [
    ["pendingChanged", job, queue, { launches: 1, time: 100_000 }],
    ["completed", { job, queue, launches: 1, gpuTime: 2 * MS, through: 0 }],
  ]);
  fake.idle(job);
  assert.deepEqual(pending.ofQueue(queue), { launches: 0, time: 0 });
});

test("a launch is put to the policy before it is pending", () => {
  const { fake, job, queue, policy } = start();
  host.setJobMode(job, "ask");
  fake.launch(queue);
  assert.equal(policy.takeNames(), "queueBusy jobBusy launch pendingChanged");
});

test("only a kernel has a shape", () => {
  const { fake, job, queue, policy } = start();
  host.setJobMode(job, "ask");
  const shapes = [];
  policy.launch = ({ grid, block, registers }) => shapes.push([grid.x, block.x, registers]) && "run";
  for (const kind of ["kernel", "copy"]) {
    assert.ok(!fake.isHeld(fake.launch(queue, "", { kind, grid: [8, 2], registers: 32 })));
  }
  assert.deepEqual(shapes.flat(), [8, 1, 32, 0, 0, 0]);
});

test("a release lets earlier launches go too", () => {
  const { fake, job, queue, policy } = start();
  host.setJobMode(job, "ask");
  const launches = ["a", "b", "c"].map((name) => fake.launch(queue, name));
  assert.deepEqual(policy.take("launch")[1], ["launch", launches[1], "b"]);
  host.release(launches[1]);
  fake.call("timer", 0);
  assert.deepEqual(launches.map(fake.isHeld, fake), [false, false, true]);
  const started = policy.take("launchStarted").map((it) => it[1].id);
  assert.deepEqual(started, [launches[0]]);
  fake.complete(queue, 2, MS);
  assert.equal(policy.take("completed")[0][1].through, launches[1]);
  assert.throws(() => fake.idle(job), /held launch/);
});

test("a closed queue waits, and a queue's mode overrides its job's", () => {
  const { fake, job, queue } = start();
  host.setJobMode(job, "closed");
  const launch = fake.launch(queue);
  fake.run(7 * MS);
  assert.ok(fake.isHeld(launch));
  host.setQueueMode(queue, "open");
  fake.call("timer", 0);
  fake.run(3 * MS);
  assert.deepEqual([fake.longestWait(job), fake.gpuTime(job)], [7 * MS, 3 * MS]);
  host.setQueueMode(queue, null);
  assert.equal(fake.queueMode(queue), "closed");
});

test("timers replace each other, and come in order", () => {
  const { fake, policy } = start();
  [MS, 2 * MS, 0, MS, 9 * MS].forEach((delay, token) => host.setTimer(token, delay));
  host.setTimer(0, 3 * MS);
  host.cancelTimer(3);
  fake.advance(3 * MS);
  assert.deepEqual([policy.take().map((it) => it[1]), fake.timers, host.now()], [[2, 1, 0], 1, 3 * MS]);
});

test("tenants, labels and GPUs", () => {
  const { fake, job, policy } = start();
  assert.deepEqual([tenants.ofJob(job), gpus.current(), sharing.underMps()], ["research/vision", "GPU-7", true]);
  fake.change(job, { tenant: "ads", weight: 5, labels: { kind: "batch" } });
  fake.setOtherGpus(job, ["GPU-2", "GPU-1"]);
  assert.deepEqual(policy.take(), [
    ["jobChanged", { id: job, name: "serve", user: 0, priority: 0, weight: 5, labels: new Map([["kind", "batch"]]) }],
    ["gpusChanged", job],
  ]);
  assert.deepEqual([tenants.ofJob(job), gpus.others(job)], ["ads", ["GPU-1", "GPU-2"]]);
  fake.leave(job);
  assert.deepEqual([tenants.ofJob(job), gpus.others(job), sharing.underMps()], ["", [], false]);
});

test("it keeps the log, metrics and moves, and counts what is ignored", () => {
  const { fake, job, queue } = start();
  host.log("hello");
  host.setMetric("depth", 3);
  residency.manage();
  residency.evict(job);
  host.setMetric("depth", NaN);
  host.setJobMode(queue, "closed");
  const found = [fake.log, [...fake.metrics], fake.moves, fake.ignoredActions];
  assert.deepEqual(found, [["hello"], [["depth", 3]], ["manage", `evict ${job}`], 2]);
});

test("a mistake of the policy throws", () => {
  const { fake, job, queue, policy } = start();
  assert.throws(() => host.setJobMode(job, "shut"), /the mode is "shut"; it must be one of "open", /);
  assert.throws(() => host.setJobMode(undefined, "open"), /the job is undefined; it must be a whole number/);
  assert.throws(() => fake.call("save"), /`save` is undefined; it must be a Uint8Array/);
  host.setJobMode(job, "ask");
  policy.launch = () => {};
  assert.throws(() => fake.launch(queue), /`launch` is undefined; it must be one of "run", "hold"/);
});

test("a mistake of the test names its remedy", () => {
  const { fake, job, queue } = start();
  assert.throws(() => fake.busy(queue), /no job 3; give an id from `join`/);
  assert.throws(() => fake.join("a", { wieght: 1 }), /an option is "wieght"; it must be one of .*"weight"/);
  assert.throws(() => fake.begin(job, "", { waited: 1 }), /before time zero; call `advance`/);
  assert.throws(() => fake.run("5ms"), /the time is "5ms"; it must be a whole number/);
  assert.throws(() => fake.call("job_busy", job), /the hook is "job_busy"; it must be one of .*"jobBusy"/);
  assert.throws(() => new FakeHost(Listener, { slice: "1ms" }), /`slice` is missing from SETTINGS/);
  assert.throws(() => new FakeHost(new Policy()), /must be a class that extends Policy/);
});

test("each hook is answered by its own host", () => {
  const { fake, policy } = start();
  const other = new FakeHost(Listener);
  policy.timer = () => host.log("mine");
  fake.call("timer", 0);
  assert.deepEqual([fake.log, other.log], [["mine"], []]);
});
