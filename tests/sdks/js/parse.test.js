import assert from "node:assert/strict";
import { test } from "node:test";

import { parse } from "../sdk/cugate-sdk.js";

test("values as people type them", () => {
  assert.deepEqual([" 1.5 MS", "0", "2µs", "1min"].map(parse.duration), [1_500_000, 0, 2000, 60e9]);
  assert.deepEqual(["25 %", ".5", "100%"].map(parse.fraction), [0.25, 0.5, 1]);
  assert.deepEqual([parse.count(" 4 "), parse.switch("On"), parse.switch("no")], [4, true, false]);
});

test("an ambiguous value is refused with a remedy", () => {
  const refused = { duration: "5 -1ms 1e9h", fraction: "1 101%", count: "-1 1.5", switch: "2" };
  for (const [read, texts] of Object.entries(refused)) {
    for (const text of texts.split(" ")) {
      assert.throws(() => parse[read](text), { name: "RangeError", message: RegExp(`\`${text}\` is not .*; give `) });
    }
  }
});
