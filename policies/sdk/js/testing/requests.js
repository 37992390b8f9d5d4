// Requests and hints, each of which reaches a policy as the other too.
/** @import { Policy } from "../policy.js" */
/** @import { Request } from "../records.js" */
import { MICROSECOND, duration } from "../parse.js";
import { options, text, whole } from "./checks.js";
import { WithWork } from "./work.js";

/** @template {Policy} P @extends {WithWork<P>} */
export class WithRequests extends WithWork {
  /**
   * Begins a request that arrived `waited` ago, and is due `deadline` after its arrival.
   * @param {number} job
   * @param {{waited?: number, deadline?: number, thread?: number}} details
   */
  begin(job, name = "", details = {}) {
    const { waited, deadline, thread } = options(details, { waited: 0, deadline: Infinity, thread: 1 });
    const arrival = this.now - whole("waited", waited);
    if (arrival < 0) throw new Error("the request would arrive before time zero; call `advance` first");
    const due = deadline === Infinity ? undefined : arrival + whole("the deadline", deadline);
    const client = this.world.job(job).client;
    return this.#add({ job, client, thread, name: text("the name", name), arrival, deadline: due });
  }

  /** @param {number} request */
  end(request) {
    const job = this.world.requests.get(request)?.job;
    if (job === undefined) throw new Error(`there is no request ${request}; give an id from \`begin\`, once`);
    this.#tellAsHints(job, () => this.world.requests.delete(request));
    this.call("requestEnded", job, request);
  }

  /** @param {number} job @param {string} key @param {string} value */
  hint(job, key, value) {
    const state = this.world.job(job);
    this.tell("hint", job, text("the key", key), text("the value", value));
    if (key === "deadline") {
      try {
        state.hintedDeadline = this.now + duration(value);
      } catch {
        state.hintedDeadline = undefined;
      }
    } else if (key === "request" && (value === "begin" || value === "end")) {
      const deadline = state.hintedDeadline;
      state.hintedDeadline = undefined;
      this.endRequests(job, 0);
      if (value === "begin") this.#add({ job, client: 0, thread: 0, name: "", arrival: this.now, deadline });
    }
    this.settle();
  }

  /**
   * @protected
   * @param {number} job
   * @param {number} client Zero for those that hints began.
   */
  endRequests(job, client) {
    for (const it of [...this.world.requests.values()]) if (it.job === job && it.client === client) this.end(it.id);
  }

  /** @param {Omit<Request, "id">} fields */
  #add(fields) {
    const request = { id: this.world.newId(), ...fields };
    this.#tellAsHints(request.job, () => this.world.requests.set(request.id, request));
    this.call("requestBegan", { ...request });
    return request.id;
  }

  /**
   * All that hints can say of a job's marked requests: whether it has any, and the earliest deadline.
   * @param {number} job
   */
  #summary(job) {
    const marked = [...this.world.requests.values()].filter((it) => it.job === job && it.client !== 0);
    return { any: marked.length > 0, deadline: Math.min(...marked.map((it) => it.deadline ?? Infinity)) };
  }

  /** @param {number} job @param {() => unknown} change */
  #tellAsHints(job, change) {
    const before = this.#summary(job);
    change();
    const { any, deadline } = this.#summary(job);
    if (any && deadline !== before.deadline) {
      const left = `${Math.floor(Math.max(deadline - this.now, 0) / MICROSECOND)}us`;
      this.tell("hint", job, "deadline", deadline < Infinity ? left : "");
    }
    if (any !== before.any) this.tell("hint", job, "request", any ? "begin" : "end");
  }
}
