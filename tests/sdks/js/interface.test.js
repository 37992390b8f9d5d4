// The SDK and its fake host, held against the WIT.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import * as sdk from "../sdk/cugate-sdk.js";
import { interfaces } from "../sdk/testing/interfaces.js";
import { World } from "../sdk/testing/world.js";

const WIT = readFileSync(new URL("../sdk/wit/scheduler.wit", import.meta.url), "utf8");

const all = (pattern, text) => Array.from(text.matchAll(pattern), (found) => found[1]);
const named = (direction) => new Set(all(new RegExp(`^ +${direction} (.*);`, "gm"), WIT));

function functionsOf(name) {
  const [body] = new RegExp(`^interface ${name} {$[^]*?^}`, "m").exec(WIT);
  return all(/^ +([a-z-]+): func/gm, body).map((it) => it.replace(/-(.)/g, (_, letter) => letter.toUpperCase()));
}

test("the SDK and the fake host have every import", () => {
  const fakes = interfaces(new World("", false));
  assert.deepEqual(new Set(Object.keys(fakes)), named("import"));
  for (const [name, fake] of Object.entries(fakes)) {
    assert.deepEqual(new Set(Object.keys(fake)), new Set(functionsOf(name)));
    assert.deepEqual(new Set(Object.keys(sdk[name])), new Set(functionsOf(name)));
  }
});

test("a policy has every hook", () => {
  const ours = Object.getOwnPropertyNames(sdk.Policy.prototype).filter((name) => name !== "constructor");
  assert.deepEqual(new Set([...ours, "describe", "configure"]), new Set([...named("export")].flatMap(functionsOf)));
});

test("a call without a host says what to do", () => {
  assert.throws(() => sdk.host.now(), /`host` is not connected; call it in a hook/);
});
