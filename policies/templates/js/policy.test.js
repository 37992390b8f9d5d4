// Run these with `node --test`. sdk/testing.js leads to all that a test can do and see.
import assert from "node:assert/strict";
import { test } from "node:test";

import Turns from "./policy.js";
import { MILLISECOND } from "./sdk/cugate-sdk.js";
import { FakeHost } from "./sdk/testing.js";

test("a job that wakes goes first", () => {
  const fake = new FakeHost(Turns);
  const [train, serve] = [fake.join("train"), fake.join("serve")];
  fake.busy(train);
  fake.busy(serve);
  assert.deepEqual([fake.mode(serve), fake.mode(train)], ["gated", "closed"]);
  fake.idle(serve);
  assert.equal(fake.mode(train), "gated");
});

test("busy jobs take turns of one slice", () => {
  const fake = new FakeHost(Turns, { slice: "4ms" });
  const [first, second] = [fake.join("first"), fake.join("second")];
  fake.busy(first);
  fake.busy(second);
  fake.run(80 * MILLISECOND);
  assert.deepEqual([fake.gpuTime(first), fake.gpuTime(second)], [40 * MILLISECOND, 40 * MILLISECOND]);
  assert.equal(fake.longestWait(first), 4 * MILLISECOND);
});

test("a slice needs a unit", () => {
  assert.throws(() => new FakeHost(Turns, { slice: "4" }), /not a duration/);
});
