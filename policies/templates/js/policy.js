/** @import { Setup } from "./sdk/cugate-sdk.js" */
import { Policy, host } from "./sdk/cugate-sdk.js";

export default class Turns extends Policy {
  static NAME = "my-policy";
  static ABOUT = "Busy jobs take turns, and one that has just woken goes first";
  static SETTINGS = [{ key: "slice", fallback: "10ms", about: "The length of a turn" }];

  /** The busy jobs. The one in front has the GPU. @type {number[]} */
  line = [];

  /** @param {Setup} setup */
  constructor(setup) {
    super(setup);
    this.slice = setup.duration("slice");
  }

  /** @param {number} job */
  jobBusy(job) {
    this.schedule([job, ...this.line]);
  }

  /** @param {number} job */
  jobIdle(job) {
    this.schedule(this.line.filter((other) => other !== job));
  }

  timer() {
    this.schedule([...this.line.slice(-1), ...this.line.slice(0, -1)]);
  }

  /** @param {number[]} line */
  schedule(line) {
    this.line = line;
    line.forEach((job, place) => host.setJobMode(job, place === 0 ? "gated" : "closed"));
    if (line.length > 1) host.setTimer(0, this.slice);
  }
}
