// Prints its settings, and throws when a job joins. With `switch` off it moves jobs instead.
/** @import { Setup } from "./sdk/cugate-sdk.js" */
import { Policy, residency, sharing } from "./sdk/cugate-sdk.js";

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
    this.explodes = on;
    this.holder = this.waiter = this.free = 0;
    this.isOut = false;
    residency.manage();
  }

  jobJoined() {
    console.log(`read ${this.values.join(" ")} mps ${Number(sharing.underMps())}`);
    if (this.explodes) explode();
  }

  /** @param {number} free */
  cardChanged(free) {
    this.free = free;
  }

  /** @param {number} job @param {number} onCard @param {number} offCard @param {number} fixed */
  residencyChanged(job, onCard, offCard, fixed) {
    if (onCard > offCard + fixed) this.holder = job;
  }

  /** @param {number} job @param {number} bytes */
  roomWanted(job, bytes) {
    if (bytes === 0) return;
    this.waiter = job;
    if (job > 2) residency.refuse(job);
    else residency.evict(this.holder);
  }

  /** @param {number} job @param {boolean} out */
  moveBegan(job, out) {
    this.isOut = out && job === this.holder;
  }

  /** @param {number} job @param {boolean} done @param {number} took */
  moveEnded(job, done, took) {
    console.log(`moved ${job} ${Number(done)} ${took} free ${this.free}`);
    if (this.isOut) residency.restore(this.waiter);
  }
}
