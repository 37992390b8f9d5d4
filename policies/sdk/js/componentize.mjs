// `cugate policy build` runs this in the project's folder, with the path of the `componentize-js` command and the
// output's. That command cannot read WIT files on every Node.js, so the library next to it gets the WIT as text.
import { readFile, realpath, writeFile } from "node:fs/promises";
import { resolve } from "node:path";
import process from "node:process";
import { pathToFileURL } from "node:url";

const ENTRY = "sdk/entry.js";
const [command, output] = process.argv.slice(2);
const { componentize } = await import(new URL("componentize.js", pathToFileURL(await realpath(command))).href);

await writeFile(
  ENTRY,
  `import "./connect.js";
import Class from "../policy.js";
import { exportsOf } from "./exports.js";
export const hooks = exportsOf(Class), state = hooks, memory = hooks, residencyHooks = hooks;
export const requestHooks = hooks, pendingHooks = hooks, gpuHooks = hooks;
`,
);

try {
  const { component } = await componentize({
    sourcePath: resolve(ENTRY),
    witWorld: await readFile("sdk/wit/scheduler.wit", "utf8"),
    worldName: "informed-policy",
    // The garbage collector reads the clock at times when a component may not call its host.
    disableFeatures: ["clocks", "http", "fetch-event"],
  });
  await writeFile(output, component);
} catch (error) {
  process.stderr.write(`${error instanceof Error ? error.message : error}\n`);
  process.exitCode = 1;
}
