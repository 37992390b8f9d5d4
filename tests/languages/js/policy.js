// Prints its settings, and throws when a job joins.
/** @import { Setup } from "./sdk/cugate-sdk.js" */
import { Policy, sharing } from "./sdk/cugate-sdk.js";

const FALLBACKS = { duration: " 1.5 MS", fraction: "25 %", count: "4", switch: "On" };

function explode() {
  throw new Error("on purpose");
}

export default class Faulty extends Policy {
  static NAME = "faulty";
  static SETTINGS = Object.entries(FALLBACKS).map(([key, fallback]) => ({ key, fallback, about: "" }));

  /** @param {Setup} setup */
  constructor(setup) {
    super(setup);
    const on = Number(setup.switch("switch"));
    this.values = [setup.duration("duration"), setup.fraction("fraction"), setup.count("count"), on];
  }

  jobJoined() {
    console.log(`read ${this.values.join(" ")} mps ${Number(sharing.underMps())}`);
    explode();
  }
}
